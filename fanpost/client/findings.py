"""What a check found, and the checks that need only the API."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from fanpost.client.api import Client
from shared.enums import ROLE_NAMES


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """For a warning or a failure, the message names the fix."""


def check_readiness(client: Client) -> Iterator[Finding]:
    response = client.request("GET", "/ready")
    if "database" not in response.fields:
        raise client.failure_of(response)
    services = {"database": ("PostgreSQL", "FANPOST_DATABASE_URL"), "broker": ("RabbitMQ", "FANPOST_AMQP_URL")}
    for field, (name, setting) in services.items():
        if response.fields[field] != "up":
            yield Finding("api", "failed", f"Ingest cannot reach {name}: start it, or correct ingest's {setting}.")
    if response.status == 200:
        yield Finding("api", "ok", f"{client.url} is ready, and reaches PostgreSQL and RabbitMQ.")


def check_roles(running: Collection[str]) -> Iterator[Finding]:
    missing = [role for role in ROLE_NAMES if role not in running]
    for role in missing:
        yield Finding("roles", "failed", f"No {role} is running: start `fanpost {role}`.")
    if not missing:
        yield Finding("roles", "ok", "Every role is running.")
