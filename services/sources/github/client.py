"""GitHub's REST API, as it asks to be called: one request at a time, writes a second apart, and limits waited out."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError
from pydantic_core import from_json

from services.sources.github.access import Credentials, Gone
from services.sources.github.limits import is_limited, seconds_to_wait
from shared.contracts.base import Model
from shared.errors import Conflict, Invalid, NotAllowed, NotFound, Problem, TryLater
from shared.waiting import wait_for

T = TypeVar("T", bound=Model)

PAGE = 100
WRITE_GAP_SECONDS = 1
SHORT_WAIT_SECONDS = 5  # Someone who waits for an answer is told of any longer limit.
REMEMBERED_REPLIES = 3000
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "backline"}


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.retired = asyncio.Event()
        """Set when the credentials have been replaced or removed."""
        self.limited_until = 0.0
        self.remaining: str | None = None
        self.silent_until = 0.0
        self.changing = asyncio.Lock()
        self.remembered: dict[str, httpx.Response] = {}
        self._http = httpx.AsyncClient(headers=_HEADERS, timeout=15)
        self._root = httpx.URL(credentials.api_url)
        self._turn = asyncio.Lock()
        self._refusals = 0
        self._next_write = 0.0
        self._installations: dict[str, tuple[str, float]] = {}
        self._login: str | None = None

    async def close(self) -> None:
        await self._http.aclose()

    def repository(self, name: str, patient: bool = False) -> "RepositoryApi":
        return RepositoryApi(self, name, patient)

    async def own_login(self) -> str:
        if not self._login and self.credentials.app_id:
            self._login = read((await self.send("GET", "/app", self._app_token())), _App).slug + "[bot]"
        elif not self._login:
            self._login = read(await self.send("GET", "/user", self.credentials.token), _Account).login
        return self._login

    def _app_token(self) -> str:
        import jwt

        claims = {"iat": int(time.time()) - 60, "exp": int(time.time()) + 480, "iss": self.credentials.app_id}
        try:
            pem = self.credentials.app_key.replace("\\n", "\n")  # As it is often written in a variable.
            return jwt.encode(claims, jwt.Key.load(pem, "RS256"), "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise Conflict("GITHUB_APP_KEY is not an RSA private key; pipe the App's .pem file in again.") from None

    async def token_for(self, repo: str, patient: bool) -> str:
        if not self.credentials.app_id:
            return self.credentials.token
        if self._installations.get(repo, ("", 0))[1] < time.time() + 300:
            app = await asyncio.to_thread(self._app_token)
            found = read(await self.send("GET", f"/repos/{repo}/installation", app, patient), _Installation)
            path = f"/app/installations/{found.id}/access_tokens"
            granted = read(await self.send("POST", path, app, patient), _Grant)
            self._installations[repo] = granted.token, granted.expires_at.timestamp()
        return self._installations[repo][0]

    async def send(
        self, method: str, url: str, token: str, patient: bool = False, etag: str | None = None, body: object = None
    ) -> httpx.Response:
        """Returns a 2xx or a 304. Anything else is raised as a sentence."""
        if not (token.isascii() and token.isprintable()):
            raise Conflict("GITHUB_TOKEN has characters that no token has; set it again.")
        headers = {"Authorization": f"Bearer {token}"} | ({"If-None-Match": etag} if etag else {})
        target, redirects = httpx.URL(self.credentials.api_url + url if url.startswith("/") else url), 0
        while True:
            if (target.scheme, target.netloc) != (self._root.scheme, self._root.netloc) or redirects > 3:
                raise Conflict(f"GitHub pointed to {target.host}, which is not followed; check github.api_url.")
            response = await self._in_turn(
                self._http.build_request(method, target, headers=headers, json=body), patient
            )
            if response.has_redirect_location:  # httpx would turn a redirected POST into a GET.
                target, redirects = target.join(response.headers["location"]), redirects + 1
            elif response.is_success or response.status_code == 304:
                return response
            elif not is_limited(response.status_code, response.headers, response.text):
                if response.status_code == 401:
                    self._installations.clear()
                raise _problem(response, url.partition("?")[0])

    async def _in_turn(self, request: httpx.Request, patient: bool) -> httpx.Response:
        writes = request.method != "GET" and not request.url.path.endswith("/access_tokens")
        while not self.retired.is_set():
            async with self._turn:
                if (wait := max(self.limited_until, self._next_write * writes) - time.time()) <= 0:
                    return await self._exchange(request, writes)
            if wait > SHORT_WAIT_SECONDS and not patient:
                raise TryLater(f"GitHub's rate limit has been reached; try again in {math.ceil(wait / 60)} min.")
            await wait_for(self.retired, wait)
        raise TryLater("The hub's GitHub credentials have just changed; try again.")

    async def _exchange(self, request: httpx.Request, writes: bool) -> httpx.Response:
        try:
            response = await self._http.send(request)
        except httpx.HTTPError as error:
            unsure = writes and not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            step = "see whether the change was made before you repeat it" if unsure else "try again later"
            raise TryLater(f"GitHub at {self._root.host} did not answer ({type(error).__name__}); {step}.") from None
        finally:
            self._next_write = time.time() + WRITE_GAP_SECONDS if writes else self._next_write
        refused = response.is_client_error and is_limited(response.status_code, response.headers, response.text)
        self._refusals = self._refusals + 1 if refused else 0
        self.limited_until = time.time() + seconds_to_wait(response.headers, clock_of(response), self._refusals)
        self.remaining = response.headers.get("x-ratelimit-remaining", self.remaining)
        return response


@dataclass(frozen=True)
class RepositoryApi:
    client: Client
    name: str
    patient: bool
    """It waits out a rate limit, however long."""

    async def call(self, method: str, path: str, body: object = None, etag: str | None = None) -> httpx.Response:
        """`path` is under the repository, or a whole address that GitHub gave."""
        url = path if "://" in path.partition("?")[0] else f"/repos/{self.name}{path}"
        token = await self.client.token_for(self.name, self.patient)
        return await self.client.send(method, url, token, self.patient, etag, body)

    async def get(self, path: str, model: type[T], remember: bool = False) -> T:
        """A reply that is remembered is asked for conditionally next time, which costs no quota."""
        found = read(response := await self._recall(path) if remember else await self.call("GET", path), model)
        if remember:
            self._remember(path, response)
        return found

    async def _recall(self, path: str) -> httpx.Response:
        earlier = self.client.remembered.pop(self.name + path, None)
        response = await self.call("GET", path, etag=earlier.headers.get("etag") if earlier else None)
        return earlier if earlier and response.status_code == 304 else response

    def _remember(self, path: str, response: httpx.Response) -> None:
        (remembered := self.client.remembered)[self.name + path] = response
        if len(remembered) > REMEMBERED_REPLIES:
            del remembered[next(iter(remembered))]

    async def pages(self, first: httpx.Response, model: type[T]) -> AsyncIterator[list[T]]:
        yield read_list(response := first, model)
        while following := response.links.get("next"):
            yield read_list(response := await self.call("GET", following["url"]), model)

    async def every(self, path: str, model: type[T], remember: bool = False) -> list[T]:
        first = await self._recall(url := f"{path}{'&' if '?' in path else '?'}per_page={PAGE}")
        items = [item async for page in self.pages(first, model) for item in page]
        if remember and len(items) < PAGE:
            self._remember(url, first)
        return items


class _App(Model):
    slug: str


class _Account(Model):
    login: str


class _Installation(Model):
    id: int


class _Grant(Model):
    token: str
    expires_at: datetime


def clock_of(response: httpx.Response) -> float:
    with suppress(ValueError):
        return parsedate_to_datetime(response.headers.get("date", "")).timestamp()
    return time.time()


def _not_github() -> Problem:
    return Conflict("The reply is not GitHub's; check github.api_url, which for Enterprise Server ends in /api/v3.")


def read(response: httpx.Response, model: type[T]) -> T:
    try:
        return model.model_validate_json(response.content)
    except ValidationError:
        raise _not_github() from None


def read_list(response: httpx.Response, model: type[T]) -> list[T]:
    try:
        return [model.model_validate(item) for item in from_json(response.content)]
    except (ValueError, TypeError):
        raise _not_github() from None


def _problem(response: httpx.Response, path: str) -> Problem:
    said: Any = response.reason_phrase
    with suppress(ValueError, KeyError, TypeError):
        said = str(response.json()["message"])[:200].rstrip(".")
    if response.status_code == 401:
        return Conflict(f"GitHub refused the hub's credentials ({said}); its owner can run `backline github login`.")
    if response.status_code == 403:
        return NotAllowed(f"GitHub refused {path} ({said}); give the token or App access to issues and pull requests.")
    if response.status_code == 410:
        return Gone(f"GitHub no longer has {path} ({said}); open another issue if the work remains.")
    if response.status_code == 404:
        return NotFound(f"GitHub has no {path}, or hides it from the hub; check the name, and the token's access.")
    if response.is_server_error:
        return TryLater(f"GitHub failed with {response.status_code} ({said}); try again later.")
    return Invalid(f"GitHub refused the request ({said}); correct it, and try again.")
