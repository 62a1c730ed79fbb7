"""The secrets of outside services. Each goes to the service that holds it, and is never read back."""

from typing import Annotated

from pydantic import Field, StringConstraints

from shared.contracts.base import WITHOUT_NUL, Model, Nothing, Operation, Page, Request


class SetSecret(Request):
    name: Annotated[str, Field(max_length=100)]
    value: Annotated[
        Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=65536, pattern=WITHOUT_NUL)]
        | None,
        Field(description="Null removes it."),
    ] = None


class SecretView(Model):
    name: str
    set: bool


def store_secret(service: str) -> Operation[SetSecret, SecretView]:
    return Operation("store_secret", service, SetSecret, SecretView, "Write a secret's file.")


def held_secrets(service: str) -> Operation[Nothing, Page[SecretView]]:
    return Operation("held_secrets", service, Nothing, Page[SecretView], "Which of its secrets are set.")


LIST_SECRETS = Operation(
    "list_secrets", "gateway", Nothing, Page[SecretView], "Say which secrets are set.", route="GET /api/secrets"
)
SET_SECRET = Operation(
    "set_secret", "gateway", SetSecret, SecretView, "Store or remove a secret. It applies at once.",
    route="PUT /api/secrets/{name}",
)  # fmt: skip
