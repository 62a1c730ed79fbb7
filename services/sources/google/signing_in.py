"""OAuth for an installed app, with PKCE; signing out; signatures."""

import base64
import hashlib
import time
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode

from services.sources.context import Sources
from services.sources.google import grants
from services.sources.google.accounts import ASKED_FOR, Account, Google, OAuthClient, SignIn, google_of
from services.sources.google.tables import Signature
from services.sources.subscriptions.base import one_line
from shared.contracts import google as contract
from shared.contracts.alerts import AlertsCleared
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.google import AccountView
from shared.contracts.hub import Check
from shared.errors import Conflict, Invalid, NotAllowed, Problem
from shared.secrets import new_token
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Sources]()

OPEN_SECONDS = 900
AGAIN = "run `backline google connect` again."


async def _view(google: Google, account: Account) -> AccountView:
    signature = await google.sources.database.run(lambda tx: tx.find(Signature, account.address))
    return AccountView(
        address=account.address,
        default=account.address == next(iter(google.kept.accounts), None),
        can=account.can,
        expired=account.expired,
        signature=signature.text if signature else None,
    )


async def _views(google: Google) -> Page[AccountView]:
    return Page(items=[await _view(google, account) for account in [*google.kept.accounts.values()]])


def _open_sign_ins(google: Google) -> dict[str, SignIn]:
    kept = google.kept
    kept.sign_ins = {state: each for state, each in kept.sign_ins.items() if each.began_at > time.time() - OPEN_SECONDS}
    return kept.sign_ins


@topic.handles(contract.CONNECT_GOOGLE)
async def connect(sources: Sources, request: contract.Connect, call: Call) -> contract.SignInLink:
    await sources.need_settings()
    google = google_of(sources)
    if request.client_id:
        google.kept.client = OAuthClient(client_id=request.client_id, client_secret=request.client_secret or "")
    if not (client := google.kept.client):
        raise Conflict(
            "The hub has no OAuth client yet; make one of the type Desktop app in Google Cloud, download its file, "
            "and run `backline google connect --client FILE`."
        )
    state = new_token("")
    _open_sign_ins(google)[state] = sign_in = SignIn(
        client=client,
        verifier=new_token(""),
        redirect=f"http://127.0.0.1:{request.port or sources.config.port}{contract.REDIRECT_PATH}",
        scopes=[ASKED_FOR["read"]] if request.read_only else [*ASKED_FOR.values()],
        began_at=time.time(),
    )
    await google.save()
    query = {
        "client_id": client.client_id,
        "redirect_uri": sign_in.redirect,
        "response_type": "code",
        "scope": " ".join(sign_in.scopes),
        "state": state,
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(sign_in.verifier.encode()).digest()).rstrip(b"="),
        "code_challenge_method": "S256",
        "access_type": "offline",
        "prompt": "consent select_account",  # Without `consent`, a second sign-in gets no refresh token.
    }
    return contract.SignInLink(url=f"{google.address_of('sign_in')}?{urlencode(query)}", state=state)


@topic.handles(contract.FINISH_SIGN_IN)
async def finish(sources: Sources, request: contract.FinishSignIn, call: Call) -> AccountView:
    google = google_of(sources)
    pasted = "".join(request.address.split()).strip("'\"<>")
    answer = dict(parse_qsl(pasted.partition("?")[2].partition("#")[0]))
    if not answer.keys() & {"code", "error"}:
        raise Invalid("That address has no `code`; paste the whole address that the browser ended on.")
    if not (sign_in := _open_sign_ins(google).pop(state := answer.get("state", ""), None)):
        raise NotAllowed(f"That sign-in is used up, over 15 minutes old, or another hub's; {AGAIN}")
    google.sign_in_results[state] = None
    try:
        google.sign_in_results[state] = account = await _trade(google, sign_in, answer)
    except Problem as problem:
        google.sign_in_results[state] = str(problem)
        raise
    finally:
        await google.save()
        google.sign_in_changes.announce()
    sources.settings_changes.announce()  # Its mailbox is polled at once.
    return await _view(google, account)


async def _trade(google: Google, sign_in: SignIn, answer: dict[str, str]) -> Account:
    if "error" in answer:
        raise Conflict(f"Google did not sign you in ({one_line(answer['error'], 100)}); {AGAIN}")
    api = await google.api()
    proof = {"code": answer["code"], "code_verifier": sign_in.verifier, "redirect_uri": sign_in.redirect}
    granted = await api.post_form("token", grant_type="authorization_code", **proof, **sign_in.client.model_dump())
    if not granted.keys() >= {"access_token", "refresh_token"}:
        why = one_line(str(granted.get("error", "no refresh token")), 100)
        raise Conflict(f"Google did not finish the sign-in ({why}); check the client's id and secret, and {AGAIN}")
    account = Account(
        address="",
        client=sign_in.client,
        refresh_token=granted["refresh_token"],
        scopes=granted.get("scope", "").split() or sign_in.scopes,
        signed_in_at=time.time(),
    )
    if "read" not in account.can:
        raise Conflict(f"Reading mail was not allowed, and Backline learns the address that way; tick it, and {AGAIN}")
    api.keep_token(account, granted)
    account.address = (await api.read(account, "getProfile"))["emailAddress"].lower()
    if former := google.kept.accounts.get(account.address):
        await _clear_alert(google.sources, former)
    google.kept.accounts[account.address] = account
    return account


async def _clear_alert(sources: Sources, account: Account) -> None:
    cleared = AlertsCleared(agent_id="", kinds=[], keys=[account.alert_key])
    await sources.database.run(lambda tx: sources.outbox.add(tx, cleared))


@topic.handles(contract.AWAIT_SIGN_IN)
async def await_sign_in(sources: Sources, request: contract.AwaitSignIn, call: Call) -> Page[AccountView]:
    google = google_of(sources)
    if request.state not in google.sign_in_results and request.state not in _open_sign_ins(google):
        raise Conflict(f"That sign-in is no longer open; see `backline google accounts`, or {AGAIN}")
    if not google.sign_in_results.get(request.state):
        await wait_for(google.sign_in_changes.next, 2)
    if isinstance(result := google.sign_in_results.get(request.state), str):
        raise Conflict(result)
    return Page(items=[await _view(google, result)] if result else [])


@topic.handles(contract.ACCOUNTS)
async def list_accounts(sources: Sources, request: Nothing, call: Call) -> Page[AccountView]:
    await grants.require(sources, call, "gmail", "calendar")
    return await _views(google_of(sources))


@topic.handles(contract.SIGN_OUT)
async def sign_out(sources: Sources, request: contract.SignOut, call: Call) -> Page[AccountView]:
    google = google_of(sources)

    async def revoke(account: Account) -> None:
        with suppress(Problem):  # The token is gone from here either way.
            await (await google.api()).post_form("revoke", token=account.refresh_token)

    for account in [google.find(request.account)] if request.account else [*google.kept.accounts.values()]:
        google.kept.accounts.pop(account.address, None)
        await google.save()
        await _clear_alert(sources, account)
        sources.spawn(revoke(account))
    return await _views(google)


@topic.handles(contract.SET_SIGNATURE)
async def set_signature(sources: Sources, request: contract.SetSignature, call: Call) -> AccountView:
    google = google_of(sources)
    account, text = google.find(request.account), request.text.replace("\r\n", "\n").strip("\ufeff \t\n")
    await sources.database.run(
        lambda tx: tx.put(Signature, account.address, text=text) if text else tx.delete(Signature, account.address)
    )
    return await _view(google, account)


@topic.examines
async def examine(sources: Sources) -> list[Check]:
    return [
        Check(name="Google", ok=False, detail=f"{each.address} has expired", fix="Run `backline google connect`.")
        if each.expired
        else Check(name="Google", ok=True, detail=f"{each.address}: {', '.join(each.can)}")
        for each in google_of(sources).kept.accounts.values()
    ]
