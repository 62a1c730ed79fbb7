"""Google's client builds each request, and httpx sends it.

The client's own transport, httplib2, silently posts again when a server hangs up, which would send a mail twice.
"""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any

import httplib2
import httpx
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc
from googleapiclient.http import MediaInMemoryUpload

from services.sources.google.accounts import Account, Google
from services.sources.google.calls import POLLING_SHARE, UNITS, Json, Method, NoAnswer, NotSent, Quota, Refused
from services.sources.subscriptions.base import one_line
from shared.errors import Conflict
from shared.secrets import new_token

READ_SECONDS, SEND_SECONDS, READ_TRIES = 30, 120, 3
_RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded")


@cache
def _resource(root: str | None, path: str) -> Any:
    """Such as `messages`. The client's `api_endpoint` would leave uploads at Google, so the document is changed."""
    document = json.loads(get_static_doc(*(("calendar", "v3") if path == "events" else ("gmail", "v1"))))
    if root:
        document["rootUrl"] = f"{root}/"
    # It is never used. Without one, the client would look for credentials on this machine.
    service = build_from_document(document, http=httplib2.Http())
    if path == "events":
        return service.events()
    return getattr(service.users(), path)() if path else service.users()


def _build(root: str | None, method: Method) -> httpx.Request:
    path, _, verb = method.name.rpartition(".")
    arguments: Json = method.arguments | ({} if path == "events" else {"userId": "me"})
    if method.mail is not None:
        # Only for its address. The client would put the mail through a generator that changes its line ends.
        arguments["media_body"] = MediaInMemoryUpload(b"", "message/rfc822")
    built = getattr(_resource(root, path), verb)(**arguments)
    headers = {name: value for name, value in built.headers.items() if name.lower() != "content-length"}
    if method.if_match:
        headers["If-Match"] = method.if_match
    if method.mail is None:
        return httpx.Request(built.method, built.uri, headers=headers, content=built.body)
    headers["content-type"], content = _upload(arguments["body"], method.mail)
    uri = httpx.URL(built.uri).copy_set_param("uploadType", "multipart")
    return httpx.Request(built.method, uri, headers=headers, content=content)


def _upload(metadata: Json, mail: bytes) -> tuple[str, bytes]:
    boundary = new_token("")
    opening = f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{json.dumps(metadata)}\r\n"
    opening += f"--{boundary}\r\nContent-Type: message/rfc822\r\n\r\n"
    return f'multipart/related; boundary="{boundary}"', opening.encode() + mail + f"\r\n--{boundary}--\r\n".encode()


class Api:
    def __init__(self, google: Google) -> None:
        self._google = google
        self._http = httpx.AsyncClient(timeout=READ_SECONDS)
        self._quotas = defaultdict[tuple[str, bool], Quota](Quota)
        self._tokens: dict[str, tuple[str, float]] = {}
        self._refreshing = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def close(self) -> None:
        await self._http.aclose()

    async def read(self, account: Account, name: str, *, polling: bool = False, **arguments: object) -> Json:
        method = Method(name, {key: value for key, value in arguments.items() if value is not None})
        for attempt in range(READ_TRIES - 1):
            with suppress(NotSent, NoAnswer):
                return await self.send(account, await self.prepare(account, method, polling))
            await asyncio.sleep(0.25 * 4**attempt)
        return await self.send(account, await self.prepare(account, method, polling))

    async def prepare(self, account: Account, method: Method, polling: bool = False) -> httpx.Request:
        """Everything that can wait or fail before a request leaves."""
        limit = self._google.sources.settings.google_quota_per_minute * (POLLING_SHARE if polling else 1)
        quota = self._quotas[account.address, method.name in UNITS]
        await quota.spend(UNITS.get(method.name, 0), limit, patience=3600 if polling else 65)
        request = await asyncio.to_thread(_build, self._google.root, method)
        request.headers["Authorization"] = f"Bearer {await self._token(account)}"
        request.extensions["timeout"] = httpx.Timeout(SEND_SECONDS if method.mail else READ_SECONDS).as_dict()
        request.extensions["quota"] = quota
        return request

    async def send(self, account: Account, request: httpx.Request) -> Json:
        """Once."""
        status, reply, wait = await self._exchange(request)
        if status < 300:
            return reply
        error = reply["error"] if isinstance(reply.get("error"), dict) else {}
        if status == 401:
            self._tokens.pop(account.refresh_token, None)
            raise NotSent("Google did not take the access token")
        if status == 429 or any(each.get("reason") in _RATE_LIMITS for each in error.get("errors", ())):
            request.extensions["quota"].not_before = time.monotonic() + wait
            raise NotSent("Google is limiting the rate of requests", wait)
        raise Refused(status, one_line(str(error.get("message", "no reason given")), 300))

    async def _exchange(self, request: httpx.Request) -> tuple[int, Json, float]:
        try:
            response = await self._http.send(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout):
            raise NotSent("Google cannot be reached") from None
        except httpx.HTTPError as error:
            raise NoAnswer(f"Google gave no answer ({type(error).__name__}); try again later.") from None
        if response.status_code >= 500:
            raise NoAnswer(f"Google failed ({response.status_code}); try again later.")
        try:
            reply = await asyncio.to_thread(json.loads, response.content or b"{}")
        except ValueError:
            if response.is_success:
                raise NoAnswer("What answered is not Google; check google.api_url.") from None
            reply = {}
        wait = response.headers.get("retry-after", "")
        return response.status_code, reply, min(int(wait), 3600) if wait.isdecimal() else 1

    async def post_form(self, job: str, **fields: str) -> Json:
        """An OAuth error is in the reply's `error`."""
        return (await self._exchange(self._http.build_request("POST", self._google.address_of(job), data=fields)))[1]

    def keep_token(self, account: Account, granted: Json) -> None:
        self._tokens[account.refresh_token] = granted["access_token"], time.time() + granted.get("expires_in", 0) - 60

    async def _token(self, account: Account) -> str:
        async with self._refreshing[account.address]:
            if self._tokens.get(account.refresh_token, ("", 0))[1] <= time.time():
                fields = {"grant_type": "refresh_token", "refresh_token": account.refresh_token}
                granted = await self.post_form("token", **fields, **account.client.model_dump())
                if granted.get("error") in ("invalid_grant", "invalid_client", "deleted_client", "unauthorized_client"):
                    await self._google.expire(account)
                    raise Conflict(account.expiry_notice)
                if "access_token" not in granted:
                    raise NotSent("Google gave no access token")
                self.keep_token(account, granted)
            return self._tokens[account.refresh_token][0]
