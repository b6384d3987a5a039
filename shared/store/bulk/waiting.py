"""Brings waiting deliveries forward, or calls them off."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sql
from shared.model.bulk import BulkRequest
from shared.model.filters import Selection
from shared.store import queries
from shared.store.bulk.operations import StoredOperation, save_operation
from shared.store.database import Executor, Session

_RETRIED_AT_ONCE = 2000


class OpenDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    paused: bool
    is_down: bool
    """This field and the one before are its subscriber's."""


async def retry_deliveries(session: Session, job_ids: Sequence[str], subscriber_id: str | None) -> list[OpenDelivery]:
    """Returns the jobs' open deliveries. Those of a paused subscriber stay as they are."""
    return await queries.rows(session, OpenDelivery, "retry_deliveries", job_ids=job_ids, subscriber_id=subscriber_id)


async def wake_subscribers(session: Session, subscriber_ids: Collection[str]) -> None:
    await queries.execute(session, "wake_subscribers", subscriber_ids=list(subscriber_ids))


async def hold_retries(db: Executor, subscriber_ids: Sequence[str], limit: int | None = None) -> list[str]:
    """Hands retries to the release loop now, instead of when each falls due. Returns the subscribers that have more."""
    return await queries.values(db, "hold_retries", subscriber_ids=subscriber_ids, limit=limit)


async def retry_backlogs(session: Session, pipeline_id: str, subscriber_ids: Sequence[str]) -> None:
    """Retries the first deliveries in the caller's transaction, and leaves the rest to operations."""
    await wake_subscribers(session, subscriber_ids)
    for id_ in await hold_retries(session, subscriber_ids, _RETRIED_AT_ONCE):
        selection = Selection(pipeline_id=pipeline_id, subscriber_id=id_, delivery_status="retrying")
        request = BulkRequest(verb="retry", selection=selection, subscriber_id=id_)
        await save_operation(session, StoredOperation.of(request))


class CancelledJob(NamedTuple):
    job_id: str
    has_rest: bool
    """Whether a notifier had locked one of its deliveries, which is then still open."""


async def cancel_deliveries(
    session: Session, job_ids: Sequence[str], cause: str, *, subscriber_id: str | None, operation_id: str | None
) -> list[CancelledJob]:
    """Returns the jobs that had such deliveries, oldest first."""
    query = sql.query("cancel_deliveries_of_jobs", note="note_cancelled")
    scope = {"job_ids": job_ids, "subscriber_id": subscriber_id, "operation_id": operation_id}
    return await queries.rows(session, CancelledJob, query, **scope, cause=cause)
