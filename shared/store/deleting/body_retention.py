"""Drops the bodies of jobs before the jobs expire. A job that may lose them has a time at which it is next checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from shared.ids import FIRST_ID, first_id_at
from shared.model.causes import DROPPED_MESSAGE, QUOTING_CAUSE
from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.deleting.erasure import JobSize, let_senders_repeat
from shared.store.delivering.subscriber_results import delete_subscriber_results

_LONGEST_COMMIT = timedelta(minutes=5)
"""Longer than it may take to store the largest body, and than clocks differ."""


async def begin_sweeps(db: Executor, pipeline_id: str) -> None:
    """Schedules a new check of every job of the pipeline."""
    recent_id = first_id_at(datetime.now(UTC) - _LONGEST_COMMIT)
    bounds = {"first_id": FIRST_ID, "recent_id": recent_id, "longest_commit": _LONGEST_COMMIT}
    await queries.execute(db, "begin_body_sweeps", pipeline_id=pipeline_id, **bounds)


async def advance_sweep(db: Executor, limit: int) -> bool:
    """Returns whether a sweep was due."""
    return bool(await queries.value(db, "advance_body_sweep", limit=limit))


async def check_again(session: Session, job_ids: Sequence[str]) -> None:
    """For jobs that were opened again, and must be locked."""
    await queries.execute(session, "check_bodies_again", job_ids=job_ids)


async def lock_jobs_to_check(session: Session, limit: int) -> list[JobSize]:
    return await queries.rows(session, JobSize, "lock_jobs_to_check", limit=limit)


class BodyState(NamedTuple):
    job_id: str
    retention_days: float | None
    now: datetime
    open_since: datetime | None
    """None if the job has ended."""
    ended_at: datetime | None
    """None for some jobs that the first release stored."""
    is_unsuccessful: bool


async def get_body_states(session: Session, job_ids: Sequence[str]) -> list[BodyState]:
    return await queries.rows(session, BodyState, "get_body_states", job_ids=job_ids)


async def postpone_checks(session: Session, times: Mapping[str, datetime | None]) -> None:
    """A job whose time is None is not checked again."""
    await queries.execute(session, "postpone_body_checks", job_ids=list(times), times=list(times.values()))


async def drop_bodies(session: Session, job_ids: Sequence[str]) -> None:
    await let_senders_repeat(session, job_ids)
    await delete_subscriber_results(session, job_ids)
    await queries.execute(session, "drop_bodies", job_ids=job_ids, quoting=QUOTING_CAUSE, without_quote=DROPPED_MESSAGE)


async def find_jobs_without_bodies(db: Executor, job_ids: Sequence[str]) -> set[str]:
    return set(await queries.values(db, "find_jobs_without_bodies", job_ids=job_ids))
