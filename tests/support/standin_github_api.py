"""The stand-in GitHub's REST API: conditional requests, paging, redirects, rate limits, tokens and Apps."""

import hashlib
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode

import jwt

from tests.support import github_spec

REPO, ISSUE = "/repos/{owner}/{repo}", "/repos/{owner}/{repo}/issues/{issue_number}"
APP_ID, APP_LOGIN = "77", "standin-app[bot]"
ROUTES = {
    ("GET", "/user"): "user",
    ("GET", "/app"): "app",
    ("POST", "/app/installations/{installation_id}/access_tokens"): "app_token",
    ("GET", REPO): "repository",
    ("GET", f"{REPO}/installation"): "app_installation",
    ("GET", f"{REPO}/collaborators/{{username}}/permission"): "permission",
    ("GET", f"{REPO}/issues"): "issues",
    ("POST", f"{REPO}/issues"): "open",
    ("GET", f"{REPO}/issues/comments"): "comments",
    ("GET", f"{REPO}/issues/events"): "events",
    ("GET", f"{REPO}/pulls/comments"): "inline",
    ("GET", f"{REPO}/pulls/{{pull_number}}/reviews"): "reviews",
    ("GET", ISSUE): "issue",
    ("PATCH", ISSUE): "close",
    ("GET", f"{ISSUE}/comments"): "comments",
    ("POST", f"{ISSUE}/comments"): "comment",
    ("POST", f"{ISSUE}/labels"): "label",
    ("DELETE", f"{ISSUE}/labels/{{name}}"): "unlabel",
    ("GET", f"{ISSUE}/sub_issues"): "sub_issues",
    ("GET", f"{ISSUE}/dependencies/blocked_by"): "blocked_by",
}
CREATING = ("app_token", "open", "comment")


@dataclass
class Seen:
    method: str
    path: str
    at: float
    status: int = 0


class Answer(Exception):
    """Any but a success. Its arguments are the status, the message and the headers."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # The hub has been killed.
            super().handle()

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.now())

    def serve(self):
        github, (path, _, query) = self.server, self.path.partition("?")
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.query, self.target = dict(parse_qsl(query)), path.removeprefix(github.prefix)
        github.requests.append(seen := Seen(self.command, self.target, time.time()))
        try:
            if not path.startswith(github.prefix):
                raise Answer(404, "Not Found", {})
            if github.refusals:
                raise Answer(*github.refusals.pop(0))
            status, text, headers = self.answer()
        except Answer as answer:
            status, message, headers = answer.args
            text = json.dumps({"message": message}).encode()
        github.quota_used += status != 304
        seen.status = status
        github.before_reply(self.command, self.target)
        self.send_response(status)
        quota = {"X-RateLimit-Remaining": max(5000 - github.quota_used, 1), "X-RateLimit-Reset": int(github.now()) + 60}
        for name, value in (
            quota | {"Content-Type": "application/json", "Content-Length": len(text)} | headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def match(self):
        path = self.target
        if numbered := re.match(r"/repositories/(\d+)", path):
            name = next(each.name for each in self.server.repositories.values() if each.id == int(numbered[1]))
            path = f"/repos/{name}{path[numbered.end() :]}"
        for (method, template), name in ROUTES.items():
            if method == self.command and (found := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path)):
                return template, name, {key: unquote(value) for key, value in found.groupdict().items()}
        self.server.faults.append(f"no such route: {self.command} {path}")
        raise Answer(404, "Not Found", {})

    def answer(self):
        github, (template, name, self.parts) = self.server, self.match()
        self.authenticate(as_app=name.startswith("app"))
        github.faults += github_spec.request_faults(self.command, template, self.query, self.body)
        if "repo" in self.parts:
            self.repo = github.repository(asked := f"{self.parts['owner']}/{self.parts['repo']}")
            self.address = re.sub(
                r"^/repos/[^/]+/[^/]+|^/repositories/\d+", f"/repositories/{self.repo.id}", self.target
            )
            if asked.lower() != self.repo.name.lower():
                raise Answer(
                    301, "Moved Permanently", {"Location": f"{github.url}{self.address}?{urlencode(self.query)}"}
                )
            self.number = int(self.parts.get("issue_number") or self.parts.get("pull_number") or 0)
            if self.number and self.number not in self.repo.issues:
                raise Answer(404, "Not Found", {})
            if self.number in self.repo.deleted:
                raise Answer(410, "This issue was deleted", {})
        status, reply, headers = 201 if name in CREATING else 200, getattr(self, f"for_{name}")(), {}
        with github.lock:
            if isinstance(reply, list):
                reply, headers = self.page(reply)
            headers["ETag"] = f'W/"{hashlib.sha256(json.dumps(reply).encode()).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                return 304, b"", headers
            schema = github_spec.reply_schema(self.command, template, status)
            reply, faults = github_spec.completed(schema, reply)
        github.faults += [f"{template} {fault}" for fault in faults]
        return status, json.dumps(reply).encode(), headers

    def authenticate(self, as_app):
        token = (self.headers["Authorization"] or "").removeprefix("Bearer ")
        self.login = self.server.logins.get(token)
        if as_app and self.server.app_key:
            with suppress(jwt.PyJWTError):
                key = jwt.Key.load(self.server.app_key.public_key(), "RS256")
                claims = jwt.decode(token, key, ["RS256"], issuer=APP_ID)
                if claims["iat"] < time.time() - 30 and claims["exp"] <= time.time() + 600:
                    return
        if as_app or not self.login:
            raise Answer(401, "Bad credentials", {})

    def page(self, items):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        following = f'<{self.server.url}{self.address}?{urlencode(self.query | {"page": page + 1})}>; rel="next"'
        return items[(page - 1) * size : page * size], {"Link": following} if len(items) > page * size else {}

    def since(self, items):
        """Whether the boundary second is included is not documented, so this takes the harder reading."""
        return [each for each in items if each["updated_at"] > self.query.get("since", "")]

    def about_this_issue(self, items, field):
        return [each for each in items if not self.number or each[field].endswith(f"/{self.number}")]

    def for_user(self):
        return {"login": self.login}

    def for_app(self):
        return {"slug": APP_LOGIN.removesuffix("[bot]")}

    def for_app_installation(self):
        return {"id": 5}

    def for_app_token(self):
        self.server.logins[token := f"installation-{next(self.server.ids)}"] = APP_LOGIN
        return {"token": token, "expires_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))}

    def for_repository(self):
        return self.repo.shown()

    def for_permission(self):
        return {"permission": self.server.people.get(self.parts["username"], ("NONE", "read"))[1]}

    def for_issues(self):
        state, order = self.query.get("state", "open"), self.query.get("sort", "created")
        issues = [each for each in self.since([*self.repo.issues.values()]) if state in ("all", each["state"])]
        issues = [each for each in issues if each["number"] not in self.repo.deleted]
        return sorted(issues, key=lambda each: each[f"{order}_at"], reverse=self.query.get("direction") != "asc")

    def for_comments(self):
        return self.since(self.about_this_issue(self.repo.comments, "issue_url"))

    def for_events(self):
        return self.repo.events[::-1]

    def for_inline(self):
        return self.since(self.repo.inline)

    def for_reviews(self):
        return self.about_this_issue(self.repo.reviews, "pull_request_url")

    def for_issue(self):
        return self.repo.issues[self.number]

    def linked(self, kind):
        return [blocker for *link, blocker in self.server.links if link == [kind, self.for_issue()["id"]]]

    def for_sub_issues(self):
        if self.server.prefix:
            raise Answer(404, "Not Found", {})
        return self.linked("sub_issues")

    def for_blocked_by(self):
        return self.linked("blocked_by")

    def for_open(self):
        may_push = self.login == APP_LOGIN or self.server.people.get(self.login, ("", ""))[1] in ("admin", "write")
        labels = self.body["labels"] if may_push else []
        return self.server.open(self.repo.name, self.body["title"], self.body["body"], labels, self.login)

    def for_comment(self):
        return self.server.comment(self.repo.name, self.number, self.body["body"], self.login)

    def for_close(self):
        assert self.body["state"] == "closed"
        return self.server.close(self.repo.name, self.number, self.login)

    def for_label(self):
        (name,) = self.body["labels"]
        return self.server.label(self.repo.name, self.number, name, self.login)["labels"]

    def for_unlabel(self):
        return self.server.unlabel(self.repo.name, self.number, self.parts["name"], self.login)["labels"]
