"""This machine as a host of another's hub. It has a home of its own, `joined/` in the usual one."""

import asyncio
import logging
from dataclasses import replace

from backline.hub import locks, programs
from shared import secrets
from shared.bus import Bus
from shared.config import JOINED_AS, Config
from shared.contracts.base import Nothing
from shared.contracts.hosts import JOIN, Joined
from shared.credentials import Credential
from shared.errors import Conflict

# NATS learns of an invite a moment after it is made, and until then it looks like a used one.
PATIENCE_SECONDS = 8


def join(config: Config, invite: str) -> str:
    """This host's name on the hub."""
    credential = Credential.decode(invite)
    for program in ("tmux", "perl"):
        programs.find(program)
    if config.under_compose:
        raise Conflict("This home is connected to a Compose hub; first run `backline compose disconnect`.")
    _require_stopped(config)
    if not config.joined:
        config.home = config.folder("joined")
    logging.disable()
    joined = asyncio.run(_trade(credential))
    lasting = replace(credential, user=joined.host_id, password=joined.password)
    secrets.write(config, secrets.HOST_CREDENTIAL, lasting.encode())
    secrets.write_private(config.home / JOINED_AS, joined.name)
    return joined.name


async def _trade(invite: Credential) -> Joined:
    bus = Bus("this host", asyncio.create_task)
    try:
        await bus.connect(invite, on_closed=lambda: None, patience=PATIENCE_SECONDS)
        return await bus.call(JOIN, Nothing())
    finally:
        await bus.close()


def leave(config: Config) -> None:
    _require_stopped(config)
    (config.home / JOINED_AS).unlink()
    (config.home / "secrets" / secrets.HOST_CREDENTIAL).unlink(missing_ok=True)


def _require_stopped(config: Config) -> None:
    if locks.any_held(config):
        raise Conflict(f"Backline is running in {config.home}; first stop it with `backline down`.")
