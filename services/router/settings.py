"""Settings live here. Other services hold a copy, sent to them on every change."""

import json

from pydantic import ValidationError
from sqlmodel import select

from services.router.context import Router
from services.router.hosts import check_runtime, choose_host
from services.router.tables import Setting
from shared.contracts import settings as contract
from shared.contracts.base import Call, Nothing, Page, explain
from shared.contracts.settings import Settings, SettingView
from shared.database import Transaction
from shared.errors import NotFound, nearest
from shared.topic import Topic

topic = Topic[Router]()


def _load(tx: Transaction) -> Settings:
    return Settings.model_validate({row.key: json.loads(row.value) for row in tx.all(select(Setting))})


def _views(settings: Settings) -> dict[str, SettingView]:
    keys = settings.model_dump(by_alias=True)
    return {
        key: SettingView(key=key, value=value, default=field.default, description=field.description or "")
        for (key, value), field in zip(keys.items(), Settings.model_fields.values(), strict=True)
    }


def _view(settings: Settings, key: str) -> SettingView:
    views = _views(settings)
    if key not in views:
        raise NotFound(
            f"There is no setting {key!r}. The nearest: {', '.join(nearest(key, views))}. "
            "`backline config list` shows them all."
        )
    return views[key]


@topic.at_start
async def start(router: Router) -> None:
    router.use_settings(await router.database.run(_load))
    router.bus.after_connect.append(lambda: _broadcast(router))


async def _broadcast(router: Router) -> None:
    await router.bus.nats.publish(contract.CHANGED, router.settings.model_dump_json(by_alias=True).encode())


@topic.handles(contract.CURRENT_SETTINGS)
async def current_settings(router: Router, request: Nothing, call: Call) -> Settings:
    return router.settings


@topic.handles(contract.LIST_SETTINGS)
async def list_settings(router: Router, request: Nothing, call: Call) -> Page[SettingView]:
    return Page(items=sorted(_views(router.settings).values(), key=lambda view: view.key))


@topic.handles(contract.GET_SETTING)
async def get_setting(router: Router, request: contract.OneSetting, call: Call) -> SettingView:
    return _view(router.settings, request.key)


@topic.handles(contract.SET_SETTING)
async def set_setting(router: Router, request: contract.SetSetting, call: Call) -> SettingView:
    current = _view(router.settings, request.key)
    try:
        wanted = Settings.model_validate({} if request.value is None else {current.key: request.value})
    except ValidationError as error:
        raise explain(error, Settings) from None
    if current.key == "agents.default_runtime":
        await check_runtime(router, await choose_host(router), wanted.agents_default_runtime)

    def store(tx: Transaction) -> None:
        if request.value is None:
            tx.delete(Setting, current.key)
        else:
            tx.put(Setting, current.key, value=json.dumps(_view(wanted, current.key).value))
        tx.after_commit(router.use_settings, _load(tx))

    await router.database.run(store)
    await _broadcast(router)
    return _view(router.settings, current.key)
