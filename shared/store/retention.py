"""Deletes what has expired."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from shared.ids import created_at, first_id_at
from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.pending_jobs import oldest_repeatable_id

_MARGIN = timedelta(hours=1)
"""Longer than clocks differ, and than any work on a deleted row goes on."""


async def list_old_jobs(db: Executor, after_id: str, before: datetime, limit: int) -> list[str]:
    """Returns the jobs that were accepted before the time, oldest first. They may have ended later, or not at all."""
    return await queries.values(db, "list_old_jobs", after_id=after_id, before_id=first_id_at(before), limit=limit)


async def delete_jobs_if_expired(session: Session, job_ids: Sequence[str], before: datetime) -> int:
    """Deletes those of the jobs that ended before the time, in the caller's transaction. Returns how many."""
    if not (locked := await queries.values(session, "lock_expired_jobs", job_ids=job_ids, before=before)):
        return 0
    # The deletion checks them again, since a replay may have reopened one just before it was locked.
    return int(await queries.value(session, "delete_jobs_if_expired", job_ids=locked, before=before))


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
