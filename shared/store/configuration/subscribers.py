"""Subscribers as they are stored, secrets included."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import TypeAdapter, ValidationError

from shared.actions.action_history import read_history
from shared.actions.route import Route
from shared.concurrency.tasks import map_off_loop
from shared.enums import SubscriberStatus
from shared.ids import new_id
from shared.keyring import Keyring, Undecryptable
from shared.model.base import Model
from shared.model.secrecy import REVEAL, Secrecy
from shared.model.subscriber import Retry, RetrySchedule, SubscriberSettings
from shared.model.urls import display_url, host_of
from shared.store import queries
from shared.store.configuration.stored_settings import read_settings, why_unreadable, written_settings
from shared.store.database import Executor, Session
from shared.store.security.encryption import Encrypter, decrypted, get_encryption


class OldSecret(Model):
    secret: Annotated[str, Secrecy()]
    expires_at: datetime


NO_HISTORY = "[]"
_OLD_SECRETS = TypeAdapter(tuple[OldSecret, ...])


def subscriber_label(name: str | None, url: str | None) -> str:
    """Leaves out the URL's path and query, which can be a credential."""
    return f"{name} ({host_of(url)})" if name else host_of(url)


@dataclass(frozen=True, slots=True)
class StoredSubscriber:
    id: str
    pipeline_id: str
    settings: SubscriberSettings
    secret: str = field(repr=False)
    old_secrets: tuple[OldSecret, ...] = ()
    """Newest first."""
    version: int = 0
    """Changes with anything that a notifier caches of the subscriber, which includes some of its pipeline."""
    settings_version: int = 0
    url_version: int = 0
    down_since: datetime | None = None
    cause: str | None = None
    settings_json: str | None = field(default=None, repr=False)
    error: str | None = None
    """Why the stored settings cannot be read. `settings` then holds only what is needed to show the subscriber."""
    action_history: str = field(default=NO_HISTORY, compare=False, repr=False)
    """JSON, for `read_history`. It is not read here, since that compiles every template in it."""

    @property
    def etag(self) -> str:
        return f'"{self.settings_version}"'

    @property
    def label(self) -> str:
        return subscriber_label(self.settings.name, self.settings.url)

    @property
    def status(self) -> SubscriberStatus:
        """Whether an active one is failing is known only from its health."""
        if self.settings.disabled:
            return "disabled"
        if self.settings.paused:
            return "paused"
        return "down" if self.down_since else "active"


class _Row(NamedTuple):
    id: str
    pipeline_id: str
    name: str | None
    display_url: str
    version: int
    settings: str
    secret: str
    old_secrets: str
    settings_version: int
    url_version: int
    paused: bool
    disabled: bool
    down_since: datetime | None
    cause: str | None
    action_history: str


def _subscriber(keyring: Keyring, row: _Row) -> StoredSubscriber:
    settings_json, secret, old_secrets, error = None, "", tuple[OldSecret, ...](), None
    try:
        settings_json, secret, old_json = decrypted(
            keyring, "subscribers", row.id, row.settings, row.secret, row.old_secrets
        )
        settings = read_settings(SubscriberSettings, settings_json)
        if old_json != "[]":
            old_secrets = _OLD_SECRETS.validate_json(old_json, extra="ignore")
    except (ValidationError, Undecryptable) as problem:
        settings = SubscriberSettings.model_construct(url=row.display_url, name=row.name, paused=row.paused)
        error = why_unreadable(problem, "subscriber")
    if settings.disabled != row.disabled:  # A notifier sets the column alone.
        settings = settings.model_copy(update={"disabled": row.disabled})
    return StoredSubscriber(
        id=row.id,
        pipeline_id=row.pipeline_id,
        settings=settings,
        secret=secret,
        old_secrets=old_secrets,
        version=row.version,
        settings_version=row.settings_version,
        url_version=row.url_version,
        down_since=row.down_since,
        cause=row.cause,
        settings_json=settings_json,
        error=error,
        action_history=row.action_history,
    )


async def get_subscribers(
    db: Executor, ids: Collection[str] = (), *, pipeline_ids: Collection[str] = ()
) -> dict[str, StoredSubscriber]:
    """Returns them oldest first, without the deleted ones."""
    rows = await queries.rows(db, _Row, "get_subscribers", ids=list(ids), pipeline_ids=list(pipeline_ids))
    found = {each.id: each for each in await map_off_loop(partial(_subscriber, db.keyring), rows)}
    if any(each.error for each in found.values()):  # The row may be sound, and this replica lack its key.
        (await get_encryption(db)).require_keys(db.keyring)
    return found


async def get_subscriber_versions(db: Executor, ids: Sequence[str]) -> dict[str, int]:
    return await queries.by_id(db, "version", "get_subscriber_versions", ids=ids)


async def get_pipeline_id_of(db: Executor, subscriber_id: str) -> str | None:
    """Also finds a deleted subscriber, which jobs may still name."""
    found: str | None = await queries.value(db, "get_pipeline_id_of_subscriber", id=subscriber_id)
    return found


async def is_name_taken(db: Executor, subscriber: StoredSubscriber) -> bool:
    identity = {"id": subscriber.id, "pipeline_id": subscriber.pipeline_id, "name": subscriber.settings.name}
    return bool(await queries.value(db, "is_subscriber_name_taken", **identity))


async def count_subscribers(db: Executor, pipeline_id: str) -> int:
    return int(await queries.value(db, "count_subscribers", pipeline_id=pipeline_id))


async def count_subscribers_by_pipeline(db: Executor, pipeline_ids: Sequence[str]) -> dict[str, int]:
    return await queries.by_id(db, "subscribers", "count_subscribers_by_pipeline", pipeline_ids=pipeline_ids)


async def save_subscribers(
    session: Session,
    encrypter: Encrypter,
    changes: Sequence[tuple[StoredSubscriber | None, StoredSubscriber]],
    pipeline_retry: Retry | None,
) -> None:
    """Takes each subscriber as it was, if it existed, and as it is to be."""
    rows = [_columns(old, new, pipeline_retry) | _secret_columns(encrypter, new) for old, new in changes]
    await queries.execute_each(session, "save_subscriber", rows)


def _secret_columns(encrypter: Encrypter, subscriber: StoredSubscriber) -> dict[str, str]:
    return encrypter.encrypted(
        "subscribers",
        subscriber.id,
        settings=written_settings(subscriber.settings, subscriber.settings_json),
        secret=subscriber.secret,
        old_secrets=_OLD_SECRETS.dump_json(subscriber.old_secrets, context=REVEAL).decode(),
    )


def _columns(old: StoredSubscriber | None, new: StoredSubscriber, pipeline_retry: Retry | None) -> dict[str, object]:
    """Beside the JSON, a row has a copy of each setting that a query needs. Those have the setting's name."""
    settings = new.settings
    return vars(settings) | {
        "id": new.id,
        "pipeline_id": new.pipeline_id,
        "display_url": display_url(settings.url),
        "has_when": any(settings.conditions),
        "has_actions": bool(settings.actions),
        "reads_body": Route.of(new.id, settings).reads_body,
        "schedule_s": RetrySchedule.of(pipeline_retry, settings.retry).length_s(),
        "disabled": None if old and old.settings.disabled == settings.disabled else settings.disabled,
        "when_since_id": new_id() if old and old.settings.conditions != settings.conditions else None,
        "has_new_url": bool(old and old.settings.destination != settings.destination),
        "is_edited": old != new,
    }


async def extend_action_histories(
    session: Session, changed: Sequence[StoredSubscriber], version: int, oldest_needed: int | None
) -> None:
    """Takes the subscribers whose actions have changed in this version of their pipeline."""

    def extended(subscriber: StoredSubscriber) -> str:
        return read_history(subscriber.action_history).extended(subscriber.settings.actions, version, oldest_needed)

    histories = await map_off_loop(extended, changed)
    await queries.execute(session, "save_subscriber_histories", ids=[each.id for each in changed], histories=histories)


async def delete_subscribers(session: Session, ids: Sequence[str]) -> None:
    await queries.execute(session, "delete_subscribers", ids=ids)
