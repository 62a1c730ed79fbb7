"""Launch profiles: a private file each, read at a launch and nowhere else."""

import asyncio
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field

from services.terminal.context import Terminal
from services.terminal.places import Places
from shared import secrets
from shared.contracts import profiles as contract
from shared.contracts.base import Call, Model, Page
from shared.contracts.profiles import ProfileView
from shared.errors import Invalid, NotFound
from shared.topic import Topic

topic = Topic[Terminal]()

# The hub's own keys would outrank a second account's sign-in, and be sent to the profile's endpoint.
_MODEL_KEY = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|DEEPSEEK|OPENROUTER|AIDER)_(\w+_)?(KEY|TOKEN|HEADERS)"
)


class Profile(Model):
    config_dir: str | None = None
    endpoint: str | None = None
    env: dict[str, str] = Field(default_factory=dict, repr=False)

    def applied_to(self, inherited: Mapping[str, str]) -> dict[str, str]:
        apart = self.config_dir or self.endpoint or any(name.endswith(("_BASE_URL", "_API_BASE")) for name in self.env)
        return {
            name: value for name, value in inherited.items() if not (apart and _MODEL_KEY.fullmatch(name))
        } | self.env

    def view(self, name: str) -> ProfileView:
        return ProfileView(name=name, config_dir=self.config_dir, endpoint=self.endpoint, variables=sorted(self.env))


def _file(places: Places, name: str) -> Path:
    return places.profiles / f"{name}.json"


def load(places: Places, name: str) -> Profile:
    try:
        return Profile.model_validate_json(_file(places, name).read_bytes())
    except FileNotFoundError:
        raise NotFound(f"This host has no profile {name!r}; see `backline profile list`.") from None
    except ValueError:
        raise Invalid(f"{_file(places, name)} is not a profile; delete it, and run `backline profile set`.") from None


@topic.handles(contract.HOST_PROFILES)
async def list_profiles(terminal: Terminal, request: contract.OnHost, call: Call) -> Page[ProfileView]:
    def read() -> list[ProfileView]:
        files = sorted(terminal.places.profiles.glob("*.json"))
        return [load(terminal.places, file.stem).view(file.stem) for file in files if file.is_file()]

    return Page(items=await asyncio.to_thread(read))


@topic.handles(contract.WRITE_PROFILE)
async def write_profile(terminal: Terminal, request: contract.SetProfile, call: Call) -> ProfileView:
    if taken := [name for name in request.env if name.startswith("BACKLINE_")]:
        raise Invalid(f"{taken[0]} is Backline's to set; leave it out.")
    if request.endpoint:
        _check_endpoint(request.endpoint)
    async with terminal.writing_profile:
        return (await asyncio.to_thread(_write, terminal.places, request)).view(request.name)


def _check_endpoint(endpoint: str) -> None:
    try:
        url = urlsplit(endpoint)
    except ValueError:
        url = None
    if not url or url.scheme not in ("http", "https") or not url.hostname or re.search(r"[\x00-\x20]", endpoint):
        raise Invalid("The endpoint is not a URL; write it like http://127.0.0.1:11434.")
    if "@" in url.netloc or url.query:
        raise Invalid(
            "An endpoint can end up in a process's arguments, so it takes no password or query; use --secret."
        )


def _write(places: Places, request: contract.SetProfile) -> Profile:
    try:
        profile = load(places, request.name)
    except NotFound:
        profile = Profile(config_dir=str(places.profiles / f"{request.name}.config"))
    if request.config_dir is not None:
        profile.config_dir = os.path.expanduser(request.config_dir) or None  # noqa: PTH111  # Path's can raise.
    if request.endpoint is not None:
        profile.endpoint = request.endpoint or None
    profile.env = {name: value for name, value in (profile.env | request.env).items() if value is not None}
    if profile.config_dir and not Path(profile.config_dir).is_absolute():
        raise Invalid("Give the config folder's full path.")
    try:
        if profile.config_dir:
            Path(profile.config_dir).mkdir(0o700, parents=True, exist_ok=True)
        secrets.write_private(_file(places, request.name), profile.model_dump_json())
    except OSError as error:
        raise Invalid(f"{error.filename} cannot be made ({error.strerror}), so the profile is unchanged.") from None
    return profile


@topic.handles(contract.DELETE_PROFILE)
async def delete_profile(terminal: Terminal, request: contract.OneProfile, call: Call) -> ProfileView:
    async with terminal.writing_profile:
        profile = await asyncio.to_thread(load, terminal.places, request.name)
        _file(terminal.places, request.name).unlink()
    return profile.view(request.name)
