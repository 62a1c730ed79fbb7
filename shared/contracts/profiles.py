"""Launch profiles. Each is a private file on one host, and its variables' values are never read back."""

from typing import Annotated, Literal

from pydantic import Field

from shared.contracts.agents import Directory, HostName, ProfileName
from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Request

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
Value = Annotated[str, Field(pattern=WITHOUT_NUL, max_length=8000)]


class OnHost(Request):
    host: HostName | None = None
    caller_host: Annotated[HostName | None, Field(description="Used when there is no `host`, if it is a host.")] = None


class OneProfile(OnHost):
    name: ProfileName


class SetProfile(OneProfile):
    config_dir: Annotated[
        Directory | Literal[""] | None, Field(description="By default a new folder; empty for the CLI's usual one.")
    ] = None
    endpoint: Annotated[str | None, Field(max_length=2000, description="The model API's URL; empty for none.")] = None
    env: Annotated[dict[Variable, Value | None], Field(max_length=100, description="Null removes a variable.")] = {}  # noqa: RUF012


class ProfileView(Model):
    name: str
    config_dir: str | None
    endpoint: str | None
    variables: Annotated[list[str], Field(description="Their names alone.")]


LIST_PROFILES = Operation(
    "list_profiles", "router", OnHost, Page[ProfileView], "List a host's launch profiles.", route="GET /api/profiles"
)
SET_PROFILE = Operation(
    "set_profile", "router", SetProfile, ProfileView, "Create or change a launch profile.",
    route="PUT /api/profiles/{name}",
)  # fmt: skip
REMOVE_PROFILE = Operation(
    "remove_profile", "router", OneProfile, ProfileView, "Remove an unused profile. Its config folder stays.",
    route="DELETE /api/profiles/{name}",
)  # fmt: skip

HOST_PROFILES = Operation("host_profiles", "terminal", OnHost, Page[ProfileView], "This host's profiles.")
WRITE_PROFILE = Operation("write_profile", "terminal", SetProfile, ProfileView, "Write a profile's file.")
DELETE_PROFILE = Operation("delete_profile", "terminal", OneProfile, ProfileView, "Delete a profile's file.")
