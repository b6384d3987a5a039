"""A job's deliveries as the API shows them. Why one waits, or why there is none, follows from its subscriber."""

from __future__ import annotations

from collections.abc import Sequence

from shared.actions.route import Route
from shared.actions.routing import indexes_in
from shared.concurrency.tasks import map_off_loop
from shared.model.job import Delivery, JobSummary, Skipped, Waiting
from shared.model.limits import SubscriberLimits
from shared.model.urls import display_url
from shared.store.configuration.subscribers import StoredSubscriber, get_subscribers
from shared.store.database import Executor
from shared.store.delivering.holds import get_limits
from shared.store.history.jobs import DeliveryRow, SkippedRow, list_deliveries, list_skipped_subscribers

_MOST_SKIPPED = 100
_WAITING = ("preparing", "queued", "retrying", "held")


async def delivery_views(db: Executor, job_ids: Sequence[str], subscriber_id: str | None) -> dict[str, list[Delivery]]:
    """Returns them by job."""
    rows = await list_deliveries(db, job_ids, subscriber_id)
    waiting_ids = [row.subscriber_id for row in rows if row.status in _WAITING]
    limits = {each.subscriber_id: each for each in await get_limits(db, waiting_ids)} if waiting_ids else {}

    def view(row: DeliveryRow) -> Delivery:
        return Delivery(
            subscriber_id=row.subscriber_id,
            subscriber_name=row.subscriber_name,
            subscriber_url=row.display_url,
            subscriber_status=row.subscriber_status,
            status="queued" if row.status == "preparing" else row.status,
            attempts=row.attempts,
            last_attempt_at=row.last_attempt_at,
            duration_ms=row.duration_ms,
            error=row.error,
            reason=row.reason,
            elements=indexes_in(row.elements) if row.elements else None,
            waiting=_waiting(row, limits[row.subscriber_id]) if row.status in _WAITING else None,
        )

    views: dict[str, list[Delivery]] = {}
    for row, each in zip(rows, await map_off_loop(view, rows), strict=True):
        views.setdefault(row.job_id, []).append(each)
    return views


def _waiting(row: DeliveryRow, limits: SubscriberLimits) -> Waiting:
    if row.status == "preparing":
        return Waiting(reason="actions", message="The subscriber's own actions have yet to run.", until=None)
    if row.status == "retrying" and not limits.paused:
        return Waiting(reason="retry", message="The last attempt failed, and will be retried.", until=row.due_at)
    if row.status == "queued" and not limits.paused:
        return Waiting(reason="queued", message="In the queue, waiting for a notifier.", until=None)
    if rule := limits.explain(down_cause=row.subscriber_cause, blocked_by=row.blocked_by):
        return rule
    if row.is_replayed:
        return Waiting(reason="replay", message="Replayed, and going out at the subscriber's pace.", until=None)
    return Waiting(reason="busy", message="The subscriber has not answered earlier requests yet.", until=None)


async def skipped_views(
    db: Executor, job: JobSummary, subscriber_id: str | None, stop: str | None, *, has_batches: bool
) -> tuple[list[Skipped], int]:
    """Returns the first of the skipped subscribers, and the count of all. `stop` says why the actions ended the job."""
    if not (rows := await list_skipped_subscribers(db, job.id, subscriber_id, _MOST_SKIPPED)):
        return [], 0
    subscribers = await get_subscribers(db, [row.id for row in rows])
    views = [
        Skipped(
            subscriber_id=row.id,
            subscriber_name=subscribers[row.id].settings.name,
            subscriber_url=display_url(subscribers[row.id].settings.url),
            reason=f"The actions stopped the job: {stop}"
            if stop
            else _why_skipped(row, subscribers[row.id], job.event_type, has_batches),
        )
        for row in rows
    ]
    return views, rows[0].total


def _why_skipped(row: SkippedRow, subscriber: StoredSubscriber, event_type: str | None, has_batches: bool) -> str:
    settings = subscriber.settings
    if row.was_added_later:
        return "It was added after this job was accepted."
    if not (row.has_new_when or Route.of(row.id, settings).takes(event_type)):
        if event_type:
            return f"Its `eventTypes` do not include {event_type}."
        if has_batches:
            return "None of the batch's events passed its `eventTypes`" + (" and its `when`." if settings.when else ".")
        return "It has `eventTypes`, and the job has no event type. The pipeline's `eventTypeFrom` can give it one."
    if row.has_new_when or not settings.when:
        return "Its `when` did not hold, or its `eventTypes` left it out. It has been edited since."
    return f"Its `when` did not hold: {settings.when}"
