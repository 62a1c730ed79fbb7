from services.gateway.context import Gateway
from shared.contracts import secrets as contract
from shared.contracts.base import Call, Nothing, Page
from shared.secrets import OUTSIDE_SECRETS, outside_name
from shared.topic import Topic

topic = Topic[Gateway]()


@topic.handles(contract.SET_SECRET)
async def set_secret(gateway: Gateway, request: contract.SetSecret, call: Call) -> contract.SecretView:
    name = outside_name(request.name)
    return await gateway.bus.call(contract.store_secret(OUTSIDE_SECRETS[name]), request)


@topic.handles(contract.LIST_SECRETS)
async def list_secrets(gateway: Gateway, request: Nothing, call: Call) -> Page[contract.SecretView]:
    holders = dict.fromkeys(OUTSIDE_SECRETS.values())
    pages = [await gateway.bus.call(contract.held_secrets(holder), request) for holder in holders]
    return Page(items=[item for page in pages for item in page.items])
