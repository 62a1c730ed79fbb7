"""The signed-in accounts. They, the OAuth client and the open sign-ins are kept in one secret file."""

import asyncio
import time
from importlib import import_module
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from pydantic import Field

from services.sources.context import Sources
from shared import secrets
from shared.contracts.alerts import AlertRaised
from shared.contracts.base import Model
from shared.contracts.google import GOOGLE
from shared.errors import Conflict, NotFound
from shared.waiting import Changes

if TYPE_CHECKING:
    from services.sources.google.api import Api

FILE = "google.json"
SCOPE = "https://www.googleapis.com/auth/"
ASKED_FOR = {"read": f"{SCOPE}gmail.readonly", "send": f"{SCOPE}gmail.compose", "calendar": f"{SCOPE}calendar.events"}
_WIDER = {"read": f"{SCOPE}gmail.modify", "send": f"{SCOPE}gmail.modify", "calendar": f"{SCOPE}calendar"}
_ADDRESSES = {
    "sign_in": ("https://accounts.google.com", "/o/oauth2/v2/auth"),
    "token": ("https://oauth2.googleapis.com", "/token"),
    "revoke": ("https://oauth2.googleapis.com", "/revoke"),
}


class OAuthClient(Model):
    client_id: str
    client_secret: str = Field(repr=False)


class Account(Model):
    address: str
    client: OAuthClient  # A refresh token works only with the client that got it.
    refresh_token: str = Field(repr=False)
    scopes: list[str]
    signed_in_at: float
    expired: bool = False

    @property
    def can(self) -> list[str]:
        return [what for what, scope in ASKED_FOR.items() if {scope, _WIDER[what]} & {*self.scopes}]

    @property
    def alert_key(self) -> str:
        return f"google:{self.address}:{self.signed_in_at}"

    @property
    def expiry_notice(self) -> str:
        return f"The Google sign-in for {self.address} has expired or was revoked; run `backline google connect`."


class SignIn(Model):
    client: OAuthClient
    verifier: str = Field(repr=False)
    redirect: str
    scopes: list[str]
    began_at: float


class Kept(Model):
    client: OAuthClient | None = None
    accounts: dict[str, Account] = Field(default_factory=dict)
    """By address, the default first."""
    sign_ins: dict[str, SignIn] = Field(default_factory=dict)


class Google:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.kept = Kept.model_validate_json(secrets.read(sources.config, FILE) or "{}")
        self.sign_in_changes = Changes()
        self.sign_in_results: dict[str, Account | str | None] = {}
        """By state: the account, why it failed, or None while its code is traded."""
        self._api: Api | None = None
        self._opening, self._saving = asyncio.Lock(), asyncio.Lock()

    @property
    def root(self) -> str | None:
        """None for Google itself, which has a host for each job."""
        root = self.sources.settings.google_api_url.rstrip("/")
        return None if root == GOOGLE else root

    def address_of(self, job: str) -> str:
        host, path = _ADDRESSES[job]
        return (self.root or host) + path

    async def save(self) -> None:
        async with self._saving:
            await asyncio.to_thread(secrets.write, self.sources.config, FILE, self.kept.model_dump_json())

    def find(self, address: str | None) -> Account:
        if not (accounts := self.kept.accounts):
            raise Conflict("No Google account is signed in; the owner can run `backline google connect`.")
        if found := accounts.get(address or next(iter(accounts))):
            return found
        raise NotFound(f"{address} is not signed in; `backline google accounts` lists those that are.")

    def account(self, address: str | None, to: str) -> Account:
        """One that works, and can do this."""
        if (account := self.find(address)).expired:
            raise Conflict(account.expiry_notice)
        if to not in account.can:
            raise Conflict(
                f"The sign-in for {account.address} does not cover `{to}`; "
                "the owner can run `backline google connect` without --read-only, and allow everything."
            )
        return account

    async def expire(self, account: Account) -> None:
        if self.kept.accounts.get(account.address) is account and not account.expired:
            text = f"{account.expiry_notice} Mail from the gap is announced then."
            alert = AlertRaised(key=account.alert_key, kind="sign_in", agent_id="", text=text, at=time.time())
            await self.sources.database.run(lambda tx: self.sources.outbox.add(tx, alert))
            account.expired = True
            await self.save()

    async def api(self) -> "Api":
        await self.sources.need_settings()  # Or a token could go to the default address.
        async with self._opening:
            if not self._api:
                api: Api = await asyncio.to_thread(lambda: import_module("services.sources.google.api").Api(self))
                self.sources.cleanup.push_async_callback(api.close)
                self._api = api
            return self._api


_known = WeakKeyDictionary[Sources, Google]()


def google_of(sources: Sources) -> Google:
    if sources not in _known:
        _known[sources] = Google(sources)
    return _known[sources]
