"""The two verbs for deliveries that wait."""

from __future__ import annotations

from collections.abc import Sequence

from shared.bulk.effects import Effect
from shared.model.bulk import BulkRequest
from shared.store.bulk import waiting
from shared.store.database import Session

PAUSED = "The subscriber is paused. Resume it to send what waits."
_DOWN = "The subscriber is down, so one delivery is tried first. The others follow if it succeeds."


async def retry_jobs(session: Session, job_ids: Sequence[str], request: BulkRequest, *, is_first: bool) -> Effect:
    """Only the first slice wakes the subscribers, or one that asks for quiet again would be overruled by each."""
    found = await waiting.retry_deliveries(session, job_ids, request.subscriber_id)
    retried = [each for each in found if not each.paused]
    if retried and is_first:
        await waiting.wake_subscribers(session, {each.subscriber_id for each in retried})
    note = PAUSED if len(retried) < len(found) else _DOWN if any(each.is_down for each in retried) else None
    return Effect(len({each.job_id for each in retried}), note)


async def cancel_jobs(session: Session, job_ids: Sequence[str], request: BulkRequest) -> Effect:
    operation_id = request.selection.operation_id
    cause = "Its replay or backfill was stopped." if operation_id else "It was cancelled on request."
    jobs = await waiting.cancel_deliveries(
        session, job_ids, cause, subscriber_id=request.subscriber_id, operation_id=operation_id
    )
    unfinished_ids = [job.job_id for job in jobs if job.has_rest]
    return Effect(len(jobs) - len(unfinished_ids), unfinished_id=min(unfinished_ids, default=None))
