"""Finds finished work, and opens it again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shared.model.bulk import BulkRequest
from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.history.payloads import StoredBodies


async def lock_jobs(session: Session, job_ids: Sequence[str]) -> list[str]:
    """Returns the ids of those that still exist."""
    return await queries.values(session, "lock_jobs", job_ids=job_ids)


async def find_stopped_jobs(db: Executor, job_ids: Sequence[str], statuses: Sequence[str]) -> list[str]:
    return await queries.values(db, "find_stopped_jobs", job_ids=job_ids, statuses=statuses)


class Reopenable(NamedTuple):
    job_id: str
    subscriber_id: str
    disabled: bool
    has_when: bool
    ordered: bool
    size_bytes: int
    is_job_open: bool


async def find_reopenable_deliveries(db: Executor, job_ids: Sequence[str], request: BulkRequest) -> list[Reopenable]:
    """Returns them in the order of their jobs."""
    return await queries.rows(db, Reopenable, "find_reopenable_deliveries", job_ids=job_ids, **vars(request))


class ReplayedDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    elements: bytes | None = None
    order_key: int | None = None


async def reopen_deliveries(
    session: Session, deliveries: Sequence[ReplayedDelivery], operation_id: str | None, *, reprocess: bool = False
) -> None:
    """The jobs must be locked. A delivery that is open already stays as it is."""
    columns = queries.columns(ReplayedDelivery, deliveries)
    job_ids = await queries.values(
        session, "reopen_deliveries", **columns, operation_id=operation_id, reprocess=reprocess
    )
    await queries.execute(session, "delete_reopened_endings", job_ids=list(set(job_ids)))


async def rerun_stopped_jobs(
    session: Session, job_ids: Sequence[str], request: BulkRequest, operation_id: str | None
) -> None:
    """Makes the jobs pending again."""
    await queries.execute(session, "rerun_stopped_jobs", job_ids=job_ids, **vars(request), operation_id=operation_id)


async def replace_bodies(session: Session, bodies: StoredBodies) -> None:
    await queries.execute(session, "replace_bodies", **bodies._asdict())
