"""Pipelines as they are stored, secrets included."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError

import sql
from shared.actions.action_history import ActionHistory, read_history
from shared.actions.plan import Plan
from shared.actions.route import Route
from shared.keyring import Keyring, Undecryptable
from shared.model.pipeline import PipelineSettings
from shared.store import queries
from shared.store.configuration.stored_settings import read_settings, why_unreadable
from shared.store.configuration.subscribers import StoredSubscriber, get_subscribers
from shared.store.database import Executor, Session
from shared.store.queries import R
from shared.store.security.encryption import decrypted, get_encryption
from shared.store.security.keys import hash_of


@dataclass(frozen=True, slots=True)
class StoredPipeline:
    id: str
    token: str = field(repr=False)
    settings: PipelineSettings
    subscribers: dict[str, StoredSubscriber]
    updated_at: datetime
    version: int = 0
    """Changes with the pipeline, and with any of its subscribers."""
    deleted: bool = False
    reads_body: bool = False
    history: ActionHistory = field(default=ActionHistory(()), compare=False)
    settings_json: str | None = field(default=None, repr=False)
    error: str | None = None
    """Why the stored settings cannot be read. `settings` then holds only the name."""

    @property
    def etag(self) -> str:
        return f'"{self.version}"'

    def plan(self) -> Plan:
        routes = (Route.of(id_, each.settings, each.error) for id_, each in self.subscribers.items())
        type_path = self.settings.batch_type_path
        return Plan(
            Plan.of(self.settings.actions, {}).actions_json,
            tuple(each.for_batches(type_path) for each in routes),
            is_deleted=self.deleted,
            error=self.error,
            actions_version=self.history.latest_version,
            acting_ids=frozenset(id_ for id_, each in self.subscribers.items() if each.settings.actions),
        )

    def compiled_plan(self) -> Plan:
        """Returns the plan, with its actions and conditions ready to run."""
        plan = self.plan()
        _ = plan.index, plan.reads_body
        return plan


class _Row(NamedTuple):
    id: str
    name: str
    token: str
    version: int
    settings: str
    reads_body: bool
    action_history: str
    updated_at: datetime
    deleted: bool


def _pipeline(keyring: Keyring, row: _Row) -> StoredPipeline:
    token, settings_json = "", None
    try:
        token, settings_json = decrypted(keyring, "pipelines", row.id, row.token, row.settings)
        settings, error = read_settings(PipelineSettings, settings_json), None
        _ = Plan.of(settings.actions, {}).chain  # This reads each action's config, which is free-form in the settings.
        history = read_history(row.action_history)
    except (ValidationError, Undecryptable) as problem:
        settings, error = PipelineSettings.model_construct(name=row.name), why_unreadable(problem, "pipeline")
        history = ActionHistory(())
    return StoredPipeline(
        id=row.id,
        token=token,
        settings=settings,
        subscribers={},
        updated_at=row.updated_at,
        version=row.version,
        deleted=row.deleted,
        reads_body=row.reads_body,
        history=history,
        settings_json=settings_json,
        error=error,
    )


async def get_pipelines(db: Executor, ids: Collection[str], *, subscribers: bool = True) -> dict[str, StoredPipeline]:
    """Returns them newest first. Subscribers are read last, so they are never older than the version says."""
    rows = await queries.rows(db, _Row, "get_pipelines", ids=list(ids))
    read = map(partial(_pipeline, db.keyring), rows)
    # Reading a pipeline compiles its templates, which may take a tenth of a second.
    has_template = any('"template"' in row.action_history for row in rows)
    pipelines = {each.id: each for each in (await asyncio.to_thread(list, read) if has_template else list(read))}
    if any(each.error for each in pipelines.values()):  # The row may be sound, and this replica lack its key.
        (await get_encryption(db)).require_keys(db.keyring)
    if subscribers:
        for id_, subscriber in (await get_subscribers(db, pipeline_ids=pipelines)).items():
            pipelines[subscriber.pipeline_id].subscribers[id_] = subscriber
    return pipelines


async def _find_by_tokens(db: Executor, kind: type[R], query: str, tokens: Collection[str]) -> list[R]:
    """Sends only the tokens' hashes, since PostgreSQL may log a statement's parameters.

    The query returns a hash in its column `token`, which is replaced here with the token.
    """
    by_hash = {hash_of(token): token for token in tokens}
    rows: Iterable[Any] = await queries.rows(db, kind, query, hashes=list(by_hash))
    return [row._replace(token=by_hash[row.token]) for row in rows]


class PipelineVersion(NamedTuple):
    token: str
    id: str
    version: int


async def find_pipeline_versions(db: Executor, tokens: Collection[str]) -> list[PipelineVersion]:
    return await _find_by_tokens(db, PipelineVersion, "find_pipeline_versions", tokens)


class RejectingPipeline(NamedTuple):
    token: str
    id: str
    is_replaced: bool
    """Whether the token is one that the pipeline no longer has."""


async def find_rejecting_pipelines(db: Executor, tokens: Collection[str]) -> list[RejectingPipeline]:
    return await _find_by_tokens(db, RejectingPipeline, "find_rejecting_pipelines", tokens)


async def name_pipelines(db: Executor, ids: Collection[str]) -> dict[str, str]:
    return await queries.by_id(db, "name", "name_pipelines", ids=list(ids))


async def list_open_to_scopes(session: Session, ids: Collection[str]) -> list[str]:
    """Returns those that exist and hold no alerts. Alerts tell of every pipeline, so no scope includes them."""
    return await queries.values(session, sql.query("list_open_to_scopes", open="open_to_scopes"), ids=list(ids))


async def lock_pipeline(session: Session, id_: str) -> None:
    await queries.execute(session, "lock_pipeline", id=id_)


async def list_pipelines_to_apply(db: Executor) -> list[str]:
    """Returns the ids of all that exist."""
    return await queries.values(db, "list_pipelines_to_apply")


async def lock_if_unchanged(session: Session, versions: Mapping[str, int], new_names: Collection[str]) -> bool:
    """Locks the pipelines. Returns whether each still has its version, and none has one of the names."""
    locked = await queries.by_id(session, "version", "lock_pipelines", ids=list(versions))
    if new_names:
        await queries.execute(session, "lock_names_and_tokens")
        if await queries.value(session, "is_any_name_taken", names=list(new_names)):
            return False
    return locked == versions


class TokenHolder(NamedTuple):
    token: str
    id: str
    has_given_up: bool
    """Whether it has replaced this token with its present one."""


async def lock_and_find_token_holders(session: Session, tokens: Collection[str]) -> list[TokenHolder]:
    await queries.execute(session, "lock_names_and_tokens")
    return await _find_by_tokens(session, TokenHolder, "find_token_holders", tokens)
