"""Replay of one job, or of many."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from ingest.api.jobs import summary
from ingest.api.operation import Call, Operations
from ingest.api.saving import get_pipeline, get_subscriber
from ingest.errors import invalid_field
from shared.broker.messages import to_splitters
from shared.ids import first_id_at, id_range, new_id
from shared.model.job import JobReplay, JobSummary, PipelineReplay, Replay, ReplayCount
from shared.store.database import Session
from shared.store.replays import (
    Reopened,
    Reopening,
    Selection,
    Wanted,
    advance_replay,
    count_replayable,
    list_replayable,
    plan_reopening,
    reopen,
)

operations = Operations()

_TIMEOUT_S = 60
_MOST_EVALUATED = 2000
"""Deliveries for which a changed `when` is evaluated before the call returns, so that the count is exact."""
_DISABLED = "The subscriber is disabled. Enable it first."
_EXCLUDED = "The subscriber's `when` excludes it. To send it all the same, set ignoreWhen."


async def _refusal_for(session: Session, pipeline_id: str, wanted: Replay) -> str | None:
    """Returns why the named subscriber can get nothing."""
    if not wanted.subscriber_id:
        return None
    if await session.value("find_subscribers_pipeline", wanted.subscriber_id) != pipeline_id:
        raise invalid_field("subscriberId", "is not a subscriber of this pipeline")
    return _DISABLED if (await get_subscriber(session, wanted.subscriber_id)).settings.disabled else None


def _publish(call: Call, reopened: Reopened | None) -> None:
    if reopened:
        call.services.replica.publisher.publish_soon(to_splitters(reopened.reopening.rerun_ids, reopened.queued_at))


@operations.add("POST", "/jobs/{id}/replay", ReplayCount, body=JobReplay)
async def replay_job(call: Call, given: JobReplay) -> ReplayCount:
    """Send a job's failed deliveries again, or run its actions again if they failed."""
    if given.all or given.subscriber_id:
        wanted = Wanted(None, ("failed", "filtered"), given.subscriber_id, given.ignore_when)
    else:
        wanted = Wanted("failed", ("failed",), None, given.ignore_when)
    async with call.services.database.transaction(_TIMEOUT_S) as session:
        job = await summary(session, call.id)
        if refusal := await _refusal_for(session, job.pipeline_id, given):
            return ReplayCount(count=0, dry_run=given.dry_run, reason=refusal)
        if given.dry_run:
            reopened, reopening = None, await plan_reopening(session, call.services.sandbox, [call.id], wanted)
        else:
            reopening, _ = reopened = await reopen(session, call.services.sandbox, [call.id], wanted)
    _publish(call, reopened)
    reason = None if reopening.job_count else _left_out(reopening) or _nothing_to_send(job, wanted)
    return ReplayCount(count=reopening.job_count, dry_run=given.dry_run, reason=reason)


def _left_out(reopening: Reopening) -> str | None:
    return _EXCLUDED if reopening.excluded else _DISABLED if reopening.disabled else None


def _nothing_to_send(job: JobSummary, wanted: Wanted) -> str:
    if job.status == "pending":
        return "The job's actions have not run yet."
    if wanted.delivery_status:
        return (
            "Its failed deliveries' subscribers were deleted." if job.error else "No delivery of this job has failed."
        )
    return "It is still being delivered." if job.status == "processing" else "The pipeline has no subscribers."


@operations.add("POST", "/pipelines/{id}/replay", ReplayCount, body=PipelineReplay)
async def replay_pipeline(call: Call, given: PipelineReplay) -> ReplayCount:
    """Replay many jobs. The first are reopened at once, and the rest by a splitter."""
    after_id, before_id = id_range(given.since, given.until)
    before_id = min(before_id, first_id_at(datetime.now(UTC) + timedelta(milliseconds=1)))
    selection = Selection(call.id, given.subscriber_id, after_id, before_id, given.status, given.ignore_when)
    reopened = None
    async with call.services.database.transaction(_TIMEOUT_S) as session:
        await get_pipeline(session, call.id, subscribers=False)
        refusal = await _refusal_for(session, call.id, given)
        count, reason = (0, refusal) if refusal else await _count(call, session, selection)
        if count and not given.dry_run:
            await session.fetch("add_replay", replay_id := new_id(), *selection)
            reopened = await advance_replay(session, call.services.sandbox, replay_id)
    _publish(call, reopened)
    return ReplayCount(count=count, dry_run=given.dry_run, reason=reason)


async def _count(call: Call, session: Session, selection: Selection) -> tuple[int, str | None]:
    """Returns how many jobs a replay sends, and why that is none or may be fewer."""
    count = await count_replayable(session, selection)
    none = f"No {selection.status} job in that time has anything to send to an enabled subscriber that wants it."
    changed_id = await session.value("get_latest_when_change", selection.pipeline_id, selection.subscriber_id)
    if selection.ignore_when or not changed_id:
        return count, None if count else none
    subscribers = 1 if selection.subscriber_id else await session.value("count_subscribers", selection.pipeline_id)
    most = max(1, _MOST_EVALUATED // subscribers)
    older = selection._replace(before_id=min(selection.before_id, changed_id))
    job_ids = await list_replayable(session, older, most + 1)
    reopening = await plan_reopening(session, call.services.sandbox, job_ids[:most], selection.wanted)
    if len(job_ids) > most or reopening.cut_after_id:
        return count, "At most this many: a `when` has changed since these jobs, and is evaluated as each is sent."
    count -= len(job_ids) - reopening.job_count
    return count, None if count else _left_out(reopening) or none
