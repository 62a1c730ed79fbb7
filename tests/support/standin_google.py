"""Google on loopback: sign-in, Gmail and Calendar.

Each API request is routed by the discovery documents, and it and its reply are checked against them. What does not
fit is kept in `faults`.
"""

import base64
import hashlib
import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.utils import make_msgid
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, parse_qsl, unquote, urlencode, urlsplit

import httpx
from googleapiclient.discovery_cache import get_static_doc

ADDRESS, CLIENT = "me@example.com", {"client_id": "standin.apps.example", "client_secret": "a-made-up-secret"}
UNITS = {"getProfile": 1, "messages.list": 5, "messages.get": 20, "threads.get": 40, "drafts.get": 20}
UNITS |= {"drafts.create": 10, "drafts.update": 15, "drafts.send": 100, "messages.send": 100}
TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


class Refusal(Exception):
    def __init__(self, status, reason="failed", **headers):
        self.status, self.reason, self.headers = status, reason, headers


class HangUp(Exception):
    pass


@cache
def routes():
    def walk(document, resource):
        for method in resource.get("methods", {}).values():
            upload = method.get("mediaUpload", {}).get("protocols", {}).get("simple", {}).get("path")
            for path in filter(None, (f"/{document['servicePath']}{method['path']}", upload)):
                yield re.compile(re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", path)), method, document
        for inner in resource.get("resources", {}).values():
            yield from walk(document, inner)

    documents = [json.loads(get_static_doc(*name)) for name in (("gmail", "v1"), ("calendar", "v3"))]
    return [route for document in documents for route in walk(document, document)]


def check(value, schema, document, where):
    schema = document["schemas"][schema["$ref"]] if "$ref" in schema else schema
    if value is None:
        return
    assert isinstance(value, TYPES[schema["type"]]), f"{where} is not a {schema['type']}"
    for item in value if isinstance(value, list) else ():
        check(item, schema["items"], document, where)
    for name, item in value.items() if isinstance(value, dict) else ():
        assert name in schema["properties"], f"{where} has no {name}"
        check(item, schema["properties"][name], document, f"{where}.{name}")


def check_parameters(query, method, document):
    known = document["parameters"] | method["parameters"]
    for name, values in query.items():
        assert name in known and (len(values) == 1 or known[name].get("repeated")), name
        assert all(value in known[name].get("enum", [value]) for value in values), name
        shape = {"integer": r"\d+", "boolean": "true|false"}.get(known[name]["type"], ".*")
        assert all(re.fullmatch(shape, value) for value in values), name


@dataclass
class Mail:
    id: str
    thread: str
    raw: bytes
    labels: list
    at: float
    account: str

    def __post_init__(self):
        self.headers = {name.lower(): value for name, value in message_from_bytes(self.raw).raw_items()}

    @property
    def parsed(self):
        return message_from_bytes(self.raw, policy=policy.default)

    def matches(self, term):
        name, _, value = term.lower().rpartition(":")
        if name == "after":
            return self.at > int(value)
        if name in ("in", "is"):
            return value.upper() in self.labels
        return value in self.headers.get({"rfc822msgid": "message-id", "": "subject"}.get(name, name), "").lower()

    def shown(self, format="minimal", metadataHeaders=()):
        shown = {"id": self.id, "threadId": self.thread, "labelIds": self.labels}
        shown["internalDate"] = str(int(self.at * 1000))
        if format == "raw":
            shown["raw"] = base64.urlsafe_b64encode(self.raw).decode().rstrip("=")
        elif format == "metadata":
            names = [name for name in metadataHeaders if name.lower() in self.headers]
            shown["payload"] = {"headers": [{"name": name, "value": self.headers[name.lower()]} for name in names]}
        return shown


class StandinGoogle(ThreadingHTTPServer):
    """`plant(name, moment)` runs `before` and `after` each method, and may wait, refuse or hang up."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mails, self.drafts, self.events, self.codes, self.grants, self.tokens = {}, {}, {}, {}, {}, {}
        self.calls, self.faults, self.told, self.plant = [], [], [], None
        self.history, self.searchable, self._ids = 1, True, itertools.count(0x199A4F2C3D1E0000)

    def __enter__(self):
        routes()
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def consent(self, link, address=ADDRESS):
        """The address that the browser is sent back to."""
        assert link.startswith(f"{self.url}/o/oauth2/v2/auth?")
        return httpx.get(f"{link}&login_hint={address}", trust_env=False).headers["location"]

    def sign_in(self, hub, address=ADDRESS, **options):
        hub.set("google.api_url", self.url)
        link = hub.call("POST", "/api/google/sign-ins", **CLIENT, **options)["url"]
        back = self.consent(link, address)
        page = httpx.get(hub.url + back[back.index("/oauth") :], trust_env=False, timeout=100)
        assert page.status_code == 200 and address in page.text, page.text

    def expire_grants(self):
        self.grants.clear()
        self.tokens.clear()

    def receive(self, subject, sender="Ann Lee <ann@example.org>", body="Hello.", more="", **facts):
        head = f"From: {sender}\r\nTo: {ADDRESS}\r\nSubject: {subject}\r\nMessage-ID: {make_msgid(domain='a.org')}\r\n"
        return self.store(f"{head}{more}\r\n{body}\r\n".encode(), ["INBOX", "UNREAD"], **facts)

    def store(self, raw, labels, thread=None, at=None, account=ADDRESS):
        mail_id = f"{next(self._ids):x}"
        self.mails[mail_id] = mail = Mail(mail_id, thread or mail_id, raw, labels, at or time.time(), account)
        self.history += 3
        return mail

    def sent(self, subject=""):
        return [mail for mail in [*self.mails.values()] if "SENT" in mail.labels and subject in mail.headers["subject"]]

    def count(self, name):
        return sum(called == name for _, called in [*self.calls])

    def busiest_minute(self):
        calls, most, spent, first = [*self.calls], 0, 0, 0
        for at, name in calls:
            spent += UNITS.get(name, 0)
            while calls[first][0] <= at - 60:
                spent, first = spent - UNITS.get(calls[first][1], 0), first + 1
            most = max(most, spent)
        return most

    def authorise(self, query):
        assert (query["client_id"], query["code_challenge_method"]) == (CLIENT["client_id"], "S256")
        assert query["access_type"] == "offline" and query["redirect_uri"].startswith("http://127.0.0.1:")
        self.codes[code := f"4/{next(self._ids)}"] = query
        return f"{query['redirect_uri']}?{urlencode({'state': query['state'], 'code': code})}"

    def token(self, form):
        if not CLIENT.items() <= form.items():
            return 401, {"error": "invalid_client"}
        reply, grant = {}, self.grants.get(form.get("refresh_token"))
        if asked := self.codes.pop(form.get("code"), None):
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            if (proof.rstrip("="), form["redirect_uri"]) == (asked["code_challenge"], asked["redirect_uri"]):
                reply["refresh_token"] = f"1//refresh-{next(self._ids)}"
                self.grants[reply["refresh_token"]] = grant = asked["login_hint"], asked["scope"]
        if not grant:
            return 400, {"error": "invalid_grant"}
        self.tokens[token := f"ya29.{next(self._ids)}"] = grant
        return 200, {**reply, "access_token": token, "expires_in": 3599, "scope": grant[1], "token_type": "Bearer"}

    def _mail(self, account, mail_id):
        if mail_id not in self.mails or self.mails[mail_id].account != account:
            raise Refusal(404, "notFound")
        return self.mails[mail_id]

    def getProfile(self, account):
        return {"emailAddress": account, "historyId": str(self.history)}

    def messages_list(self, account, q="", maxResults="100", pageToken="0", includeSpamTrash=None):
        assert int(maxResults) <= 500
        terms, mails = re.sub("[()]", " ", q).split(), [*self.mails.values()][::-1] * self.searchable
        found = [mail for mail in mails if mail.account == account and all(map(mail.matches, terms))]
        end = int(pageToken) + int(maxResults)
        page = [{"id": mail.id, "threadId": mail.thread} for mail in found[int(pageToken) : end]]
        return ({"messages": page} if page else {}) | ({"nextPageToken": str(end)} if end < len(found) else {})

    def messages_get(self, account, id, **how):
        return self._mail(account, id).shown(**how)

    def threads_get(self, account, id, **how):
        self._mail(account, id)
        return {"id": id, "messages": [mail.shown(**how) for mail in [*self.mails.values()] if mail.thread == id]}

    def _file(self, account, message, media, label):
        """It joins its thread only with the id, both headers and the subject."""
        mail = self.store(media, [label], account=account)
        for other in [each for each in [*self.mails.values()] if each.thread == message.get("threadId")]:
            named = [other.headers["message-id"] in mail.headers.get(key, "") for key in ("in-reply-to", "references")]
            if all(named) and len({each.parsed["Subject"].removeprefix("Re: ") for each in (mail, other)}) == 1:
                mail.thread = other.thread
        return mail

    def messages_send(self, account, body, media):
        return self._file(account, body, media, "SENT").shown()

    def drafts_create(self, account, body, media, id=None):
        id = id or f"r-{next(self._ids)}"
        self.drafts[id] = self._file(account, body["message"], media, "DRAFT").id
        return self.drafts_get(account, id)

    def drafts_update(self, account, id, body, media):
        del self.mails[self._mail(account, self.drafts.get(id)).id]
        return self.drafts_create(account, body, media, id)

    def drafts_get(self, account, id, **how):
        return {"id": id, "message": self._mail(account, self.drafts.get(id)).shown(**how)}

    def drafts_send(self, account, body, media):
        del self.mails[self._mail(account, self.drafts.pop(body["id"], None)).id]
        return self.messages_send(account, body["message"], media)

    def events_list(self, account, calendarId, orderBy=None, singleEvents=None, pageToken=None, **bounds):
        assert not orderBy or singleEvents == "true"
        assert all(re.search(r"(Z|[+-]\d\d:\d\d)$", bounds[name]) for name in bounds.keys() & {"timeMin", "timeMax"})
        if not pageToken:  # An empty page can have a next one.
            return {"timeZone": "America/New_York", "items": [], "nextPageToken": "2"}
        return {"items": [event for event in self.events.values() if event["status"] != "cancelled"]}

    def events_get(self, account, calendarId, eventId):
        if eventId not in self.events:
            raise Refusal(404, "notFound")
        return self.events[eventId]

    def events_insert(self, account, calendarId, body, sendUpdates):
        assert re.fullmatch("[a-v0-9]{5,1024}", body["id"])
        if body["id"] in self.events:
            raise Refusal(409, "duplicate")
        self.events[body["id"]] = {"status": "confirmed", "reminders": {"useDefault": True}}
        return self.events_patch(account, calendarId, body["id"], body, sendUpdates)

    def events_patch(self, account, calendarId, eventId, body, sendUpdates):
        event = self.events_get(account, calendarId, eventId)
        for name, value in body.items():
            if isinstance(value, dict):
                value = {key: each for key, each in (event.get(name, {}) | value).items() if each is not None}
            event[name] = value
        assert all(("date" in event[side]) != ("dateTime" in event[side]) for side in ("start", "end"))
        assert not (event["reminders"]["useDefault"] and event["reminders"].get("overrides"))
        event["etag"] = f'"{next(self._ids)}"'
        self.told.append(sendUpdates)
        return event

    def events_delete(self, account, calendarId, eventId, sendUpdates):
        self.events_patch(account, calendarId, eventId, {"status": "cancelled"}, sendUpdates)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_GET(self):
        google, url = self.server, urlsplit(self.path)
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        try:
            if url.path == "/o/oauth2/v2/auth":
                self._answer(302, None, Location=google.authorise(dict(parse_qsl(url.query))))
            elif url.path == "/token":
                self._answer(*google.token(dict(parse_qsl(data.decode()))))
            elif url.path == "/revoke":
                google.grants.pop(dict(parse_qsl(data.decode()))["token"], None)
                self._answer(200, {})
            else:
                reply = self._call(url, data)
                self._answer(204 if reply is None else 200, reply)
        except HangUp:
            self.close_connection = True
        except Refusal as refusal:
            error = {"code": refusal.status, "message": refusal.reason, "errors": [{"reason": refusal.reason}]}
            self._answer(refusal.status, {"error": error}, **refusal.headers)
        except (AssertionError, KeyError, TypeError, AttributeError, ValueError) as fault:
            google.faults.append(f"{self.command} {self.path}: {fault!r}")
            self._answer(400, {"error": {"code": 400, "message": repr(fault)}})

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _call(self, url, data):
        google, query = self.server, parse_qs(url.query)
        mine = (route for route in routes() if route[1]["httpMethod"] == self.command)
        ((found, method, document),) = [(m, *route[1:]) for route in mine if (m := route[0].fullmatch(url.path))]
        name = re.sub(r"^(gmail\.users|calendar)\.", "", method["id"])
        check_parameters(query, method, document)
        if not (grant := google.tokens.get(self.headers.get("Authorization", "").removeprefix("Bearer "))):
            raise Refusal(401, "authError")
        if not {*grant[1].split()} & {*method["scopes"]}:
            raise Refusal(403, "insufficientPermissions")
        fields = {key: unquote(value) for key, value in found.groupdict().items() if key != "userId"}
        for key in query.keys() & method["parameters"].keys():
            fields[key] = query[key] if method["parameters"][key].get("repeated") else query[key][0]
        if url.path.startswith("/upload/"):
            assert query["uploadType"] == ["multipart"] and self.headers.get_content_type() == "multipart/related"
            parts = (b"\r\n" + data).split(f"\r\n--{self.headers.get_boundary()}".encode())[1:-1]
            (_, data), (kind, fields["media"]) = (part.split(b"\r\n\r\n", 1) for part in parts)
            assert b"message/rfc822" in kind and len(fields["media"]) <= int(method["mediaUpload"]["maxSize"])
        if data:
            fields["body"] = json.loads(data)
            check(fields["body"], method["request"], document, name)
        google.calls.append((time.monotonic(), name))
        if (plant := google.plant) is not None:
            plant(name, "before")
        if self.headers["If-Match"] not in (None, google.events.get(fields.get("eventId"), {}).get("etag")):
            raise Refusal(412, "conditionNotMet")
        reply = getattr(google, name.replace(".", "_"))(grant[0], **fields)
        if "response" in method:
            check(reply, method["response"], document, name)
        if plant is not None:
            plant(name, "after")
        return reply

    def _answer(self, status, reply, **headers):
        body = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
