"""Deletes what has expired."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from shared.ids import FIRST_ID, created_at, first_id_at
from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.deleting.erasure import delete_ended_jobs
from shared.store.receiving.pending_jobs import oldest_repeatable_id

_MARGIN = timedelta(hours=1)
"""Longer than clocks differ, and than any work on a deleted row goes on."""


class _Period(NamedTuple):
    pipeline_id: str
    retention_days: float | None
    oldest_job_id: str


class Span(NamedTuple):
    """A pipeline's jobs that are older than its retention period. They may have ended later, or not at all."""

    pipeline_id: str
    after_id: str
    before_id: str


async def list_old_spans(db: Executor, now: datetime, default_days: float) -> list[Span]:
    return [
        Span(row.pipeline_id, FIRST_ID, before_id)
        for row in await queries.rows(db, _Period, "list_retention_periods")
        if row.oldest_job_id < (before_id := first_id_at(now - timedelta(days=row.retention_days or default_days)))
    ]


class OldJob(NamedTuple):
    job_id: str
    span: int
    """The index of its span."""


async def list_old_jobs(db: Executor, spans: Sequence[Span], limit: int) -> list[OldJob]:
    """Returns them span by span, oldest first."""
    return await queries.rows(db, OldJob, "list_old_jobs", **queries.columns(Span, spans), limit=limit)


async def delete_jobs_if_expired(session: Session, job_ids: Sequence[str], default_days: float) -> int:
    """Deletes those of the jobs whose period has passed since they ended. Returns how many."""
    # They are checked a second time, since a replay may have reopened one just before it was locked.
    for _ in range(2):
        job_ids = await queries.values(session, "lock_expired_jobs", job_ids=job_ids, default_days=default_days)
        if not job_ids:
            return 0
    return await delete_ended_jobs(session, job_ids)


async def delete_old_audit_entries(db: Executor, before: datetime, limit: int) -> int:
    return int(await queries.value(db, "delete_old_audit_entries", before_id=first_id_at(before), limit=limit))


async def delete_expired_idempotency_keys(db: Executor, limit: int) -> int:
    return int(
        await queries.value(db, "delete_expired_idempotency_keys", before_id=oldest_repeatable_id(), limit=limit)
    )


class _DeletedSubscriber(NamedTuple):
    id: str
    deleted_at: datetime
    oldest_job_id: str | None


async def delete_leftovers(db: Executor) -> None:
    """Deletes old chart data, operations and heartbeats, and deleted subscribers and pipelines that no job names."""
    unused_ids = [
        row.id
        for row in await queries.rows(db, _DeletedSubscriber, "list_deleted_subscribers", margin=_MARGIN)
        if not row.oldest_job_id or created_at(row.oldest_job_id) > row.deleted_at + _MARGIN
    ]
    await queries.execute(db, "delete_leftovers", subscriber_ids=unused_ids, margin=_MARGIN)
