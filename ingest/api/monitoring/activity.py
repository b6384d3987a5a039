"""The figures on a subscriber's page and on a pipeline's."""

from __future__ import annotations

from datetime import UTC, datetime

from ingest.access.caller import VIEWER
from ingest.api.endpoint import Endpoints, Read
from ingest.api.jobs.delivery_views import delivery_views
from ingest.api.lookup import get_pipeline, get_subscriber
from shared.ids import FIRST_ID, LAST_ID, created_at, first_id_at
from shared.model.filters import Selection
from shared.model.health import PipelineActivity, PipelineTraffic, SubscriberActivity
from shared.model.overview import Window
from shared.store.history import selections
from shared.store.history.selections import IdRange
from shared.store.monitoring import activity
from shared.store.receiving.rejections import list_rejections

endpoints = Endpoints()

_RECENT_JOBS = 200


@endpoints.read("/subscribers/{id}/activity", VIEWER, SubscriberActivity)
async def read_subscriber_activity(call: Read) -> SubscriberActivity:
    """Read a subscriber's recent success rate and answer times, and what waits for it."""
    span = IdRange(FIRST_ID, LAST_ID)
    async with call.db.snapshot() as session:
        await get_subscriber(session, call.id)
        query = await selections.prepare(session, Selection(subscriber_id=call.id), span)
        attempts = await activity.summarize_attempts(session, call.id, await query.ids(session, span, _RECENT_JOBS))
        backlog = await activity.summarize_backlog(session, call.id)
        oldest_id = backlog.oldest_job_id
        oldest = (await delivery_views(session, [oldest_id], call.id))[oldest_id][0] if oldest_id else None
    return SubscriberActivity(
        **attempts._asdict(),
        **backlog._asdict(),
        oldest_at=created_at(oldest_id) if oldest_id else None,
        waiting=oldest and oldest.waiting,
    )


@endpoints.read("/pipelines/{id}/activity", VIEWER, PipelineActivity, query=Window)
async def read_pipeline_activity(call: Read, window: Window) -> PipelineActivity:
    """Read a pipeline's recent traffic, failures and refusals, and its backlog."""
    starts = window.step_starts(datetime.now(UTC))
    await call.services.rejections.flush()
    async with call.db.session() as session:
        await get_pipeline(session, call.id, subscribers=False)
        steps = await activity.count_pipeline_traffic(session, call.id, [*map(first_id_at, starts), LAST_ID])
        figures = await activity.summarize_pipeline(session, call.id)
        rejections = await list_rejections(session, call.id, ["refusal"])
    total = activity.StepFigures(*map(sum, zip(*steps, strict=True)))
    return PipelineActivity(
        step_seconds=window.step.seconds,
        traffic=[PipelineTraffic(at=at, **step._asdict()) for at, step in zip(starts, steps, strict=True)],
        total=PipelineTraffic(at=starts[0], **total._asdict()),
        refused=sum(each.rejected_at >= starts[0] for each in rejections),
        last_accepted_at=created_at(figures.last_job_id) if figures.last_job_id else None,
        pending_jobs=figures.pending_jobs,
        backlog=figures.backlog,
    )
