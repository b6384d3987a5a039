"""Finds finished work and opens it again. A large replay is stored as a range of jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sql
from shared.enums import EndedJobStatus
from shared.store import queries
from shared.store.database import Executor, Session

STATUSES_OF_DELIVERIES = ("failed", "cancelled")
"""A replay of one of these sends only the deliveries that ended so. A replay of another status sends whole jobs."""


class StoredReplay(NamedTuple):
    id: str
    pipeline_id: str
    subscriber_id: str | None
    after_id: str
    """Moves up as the replay is worked through."""
    before_id: str
    status: EndedJobStatus
    ignore_when: bool


def _over(name: str, replay: StoredReplay) -> sql.Query:
    jobs = "jobs_with_ended_deliveries" if replay.status in STATUSES_OF_DELIVERIES else "whole_jobs"
    return sql.query(name, jobs=jobs, subscribers="replayed_subscribers", status=replay.status)


async def count_replayable_jobs(db: Executor, replay: StoredReplay) -> int:
    """A job is counted if a changed `when` might want it."""
    return int(await queries.value(db, _over("count_replayable_jobs", replay), **replay._asdict(), limit=None))


async def list_replayable_jobs(db: Executor, replay: StoredReplay, limit: int) -> list[str]:
    """Returns them oldest first."""
    return await queries.values(db, _over("list_replayable_jobs", replay), **replay._asdict(), limit=limit)


async def get_latest_when_change(db: Executor, replay: StoredReplay) -> str | None:
    """Returns an id below which a `when` may judge jobs otherwise than it did, or None if no `when` counts."""
    changed_id: str | None = await queries.value(db, _over("get_latest_when_change", replay), **replay._asdict())
    return changed_id


async def lock_jobs(session: Session, job_ids: Sequence[str]) -> list[str]:
    """Returns the ids of those that still exist."""
    return await queries.values(session, "lock_jobs", job_ids=job_ids)


async def allow_slow_work(session: Session, timeout_s: int) -> None:
    """Lets the transaction stand idle for this long between two statements."""
    await queries.execute(session, "allow_idle_transaction", timeout_s=timeout_s)


async def find_stopped_jobs(db: Executor, job_ids: Sequence[str], statuses: Sequence[str]) -> list[str]:
    return await queries.values(db, "find_stopped_jobs", job_ids=job_ids, statuses=statuses)


class Reopenable(NamedTuple):
    job_id: str
    subscriber_id: str
    disabled: bool
    has_when: bool
    ordered: bool
    size_bytes: int


async def find_reopenable_deliveries(
    db: Executor, job_ids: Sequence[str], *, status: str | None, subscriber_id: str | None
) -> list[Reopenable]:
    """Returns them in the order of their jobs."""
    return await queries.rows(
        db, Reopenable, "find_reopenable_deliveries", job_ids=job_ids, status=status, subscriber_id=subscriber_id
    )


class ReplayedDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    elements: bytes | None = None
    order_key: int | None = None


async def reopen_deliveries(session: Session, deliveries: Sequence[ReplayedDelivery]) -> None:
    """The jobs must be locked. A delivery that is open already stays as it is."""
    job_ids = await queries.values(session, "reopen_deliveries", **queries.columns(ReplayedDelivery, deliveries))
    await queries.execute(session, "delete_reopened_endings", job_ids=list(set(job_ids)))


async def rerun_stopped_jobs(
    session: Session, job_ids: Sequence[str], *, subscriber_id: str | None, ignore_when: bool
) -> None:
    """Makes the jobs pending again."""
    parameters = {"job_ids": job_ids, "subscriber_id": subscriber_id, "ignore_when": ignore_when}
    await queries.execute(session, "rerun_stopped_jobs", **parameters)


async def add_replay(session: Session, replay: StoredReplay) -> None:
    await queries.execute(session, "add_replay", **replay._asdict())


async def lock_next_replay(session: Session) -> StoredReplay | None:
    return next(iter(await queries.rows(session, StoredReplay, "lock_next_replay")), None)


async def advance_replay(session: Session, replay_id: str, after_id: str) -> None:
    await queries.execute(session, "advance_replay", id=replay_id, after_id=after_id)


async def finish_replay(session: Session, replay_id: str) -> None:
    await queries.execute(session, "finish_replay", id=replay_id)
