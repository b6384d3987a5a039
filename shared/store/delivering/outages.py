"""Marks subscribers as down, up or disabled, by what their attempts have shown."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import asyncpg

from shared.store import queries
from shared.store.database import Database, Executor
from shared.store.delivering.holds import lock_limits
from shared.store.timeouts import limit_lock_waits

_LONGEST_LOCK_WAIT_MS = 100
"""Longer than a release or a pull usually keeps a subscriber's row."""


class Evidence(NamedTuple):
    """The attempt that changes a subscriber's health."""

    subscriber_id: str
    url_version: int
    job_id: str
    cause: str | None


class Unavailability(NamedTuple):
    """An attempt that found a subscriber unavailable."""

    subscriber_id: str
    url_version: int
    job_id: str
    cause: str | None
    marks_down: bool
    was_answered: bool
    quiet_s: float
    """For how long the subscriber asked for no requests."""


async def find_locked(database: Database, subscriber_ids: Sequence[str]) -> set[str]:
    """Returns the subscribers whose rows stay locked, as during a large edit. It keeps no lock."""
    async with database.transaction() as session:
        await limit_lock_waits(session, _LONGEST_LOCK_WAIT_MS)
        with suppress(asyncpg.LockNotAvailableError):
            async with session.savepoint():
                await queries.execute(session, "lock_subscribers", subscriber_ids=subscriber_ids)
            return set()
        return set(subscriber_ids) - {each.subscriber_id for each in await lock_limits(session, subscriber_ids)}


async def note_unavailability(db: Executor, attempts: Sequence[Unavailability], probe_after_s: float) -> list[str]:
    """Takes at most one attempt for each subscriber. Returns the ids of those that have gone down by this call."""
    columns = queries.columns(Unavailability, attempts)
    return await queries.values(db, "note_unavailability", **columns, probe_after_s=probe_after_s)


async def mark_up_if_down(db: Executor, evidence: Evidence) -> bool:
    return bool(await queries.values(db, "mark_up_if_down", **evidence._asdict()))


async def disable_if_enabled(db: Executor, evidence: Evidence) -> bool:
    return bool(await queries.values(db, "disable_if_enabled", **evidence._asdict()))
