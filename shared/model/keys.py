"""Keys to the API."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from shared.enums import KeyRole
from shared.model.base import Id, Model, Name, Time
from shared.model.secrecy import Secrecy

CONFIGURED_KEY_NAME = "FANPOST_API_KEY"
GENERATED_KEY_NAME = "fanpost key"
_MOST_PIPELINES = 1000


class NewKey(Model):
    name: Name
    """Who or what holds it. The audit log shows this name."""
    role: KeyRole
    """Each role may do all that those before it may."""
    pipeline_ids: list[Id] | None = Field(None, max_length=_MOST_PIPELINES)
    """The key sees only these pipelines. Without them, it sees all."""
    expires_at: Time | None = None
    """The key stops working at this time. Without it, the key does not expire."""

    @field_validator("name")
    @classmethod
    def _is_not_reserved(cls, name: str) -> str:
        if name.casefold() in (CONFIGURED_KEY_NAME.casefold(), GENERATED_KEY_NAME):
            raise ValueError("is what the audit log calls the server's own key; choose another")
        return name

    @field_validator("pipeline_ids")
    @classmethod
    def _names_some(cls, ids: list[str] | None) -> list[str] | None:
        if ids == []:
            raise ValueError("is empty; name some pipelines, or leave it out to allow all")
        return ids

    @field_validator("expires_at")
    @classmethod
    def _is_to_come(cls, moment: datetime | None) -> datetime | None:
        if moment and not datetime.now(UTC) < moment < datetime(9999, 1, 1, tzinfo=UTC):
            raise ValueError("must be in the future, and before the year 9999")
        return moment


class CallingKey(Model):
    id: str | None
    """Null for FANPOST_API_KEY, and for the key that `fanpost key` prints."""
    name: str
    role: KeyRole
    pipeline_ids: list[str] | None
    expires_at: datetime | None


class Key(CallingKey):
    id: str
    pipeline_names: list[str | None] | None
    """In the order of `pipelineIds`. A pipeline that was deleted may have none."""
    ending: str
    """The key's last four characters."""
    status: Literal["active", "expired"]
    last_used_at: datetime | None
    """Up to ten seconds behind."""
    created_at: datetime


class CreatedKey(Key):
    key: Annotated[str, Secrecy()]
    """Shown only here. Fanpost stores a hash of it."""
