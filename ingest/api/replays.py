"""Replay of one job, or of many."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from ingest.api.lookup import get_pipeline
from ingest.api.operation import Call, Operations
from ingest.api.visible_job import summary
from ingest.errors import invalid_field
from shared.broker.messages import OutgoingMessage
from shared.ids import first_id_at, id_range, new_id
from shared.model.job import JobReplay, JobSummary, PipelineReplay, Replay, ReplayCount
from shared.replays import (
    TRANSACTION_TIMEOUT_S,
    ReplayPlan,
    ReplayScope,
    jobs_per,
    plan_replay,
    replay_jobs,
    replay_slice,
)
from shared.store import replays
from shared.store.database import Session
from shared.store.pipelines import get_pipelines
from shared.store.replays import StoredReplay
from shared.store.subscribers import get_subscribers

operations = Operations()

_MOST_EVALUATED = 2000
"""For up to this many deliveries, a changed `when` is evaluated before the call returns, so that the count is exact."""
_DISABLED = "The subscriber is disabled. Enable it first."
_EXCLUDED = "The subscriber's `when` excludes it. To send it all the same, set ignoreWhen."


@operations.add("POST", "/jobs/{id}/replay", ReplayCount, body=JobReplay)
async def replay_job(call: Call, given: JobReplay) -> ReplayCount:
    """Send a job's failed deliveries again, or run its actions again if they failed."""
    if given.all or given.subscriber_id:
        scope = ReplayScope(None, ("failed", "filtered"), given.subscriber_id, given.ignore_when)
    else:
        scope = ReplayScope("failed", ("failed",), None, given.ignore_when)
    async with call.services.database.transaction(TRANSACTION_TIMEOUT_S) as session:
        job = await summary(session, call.id)
        if reason := await _why_nobody_can_get_it(session, job.pipeline_id, given):
            return ReplayCount(count=0, dry_run=given.dry_run, reason=reason)
        if given.dry_run:
            plan, messages = (
                await plan_replay(session, call.services.sandbox, [call.id], scope),
                list[OutgoingMessage](),
            )
        else:
            plan, messages = await replay_jobs(session, call.services.sandbox, [call.id], scope)
    call.services.replica.publisher.publish_soon(messages)
    reason = None if plan.job_count else _why_left_out(plan) or _why_nothing_is_sent(job, scope)
    return ReplayCount(count=plan.job_count, dry_run=given.dry_run, reason=reason)


@operations.add("POST", "/pipelines/{id}/replay", ReplayCount, body=PipelineReplay)
async def replay_pipeline(call: Call, given: PipelineReplay) -> ReplayCount:
    """Replay many jobs. The first are reopened at once, and the rest by a splitter."""
    after_id, before_id = id_range(given.since, given.until)
    before_id = min(before_id, first_id_at(datetime.now(UTC) + timedelta(milliseconds=1)))
    replay = StoredReplay(new_id(), call.id, given.subscriber_id, after_id, before_id, given.status, given.ignore_when)
    messages: list[OutgoingMessage] = []
    async with call.services.database.transaction(TRANSACTION_TIMEOUT_S) as session:
        await get_pipeline(session, call.id, subscribers=False)
        reason = await _why_nobody_can_get_it(session, call.id, given)
        count, reason = (0, reason) if reason else await _count(call, session, replay)
        if count and not given.dry_run:
            await replays.add_replay(session, replay)
            _, messages = await replay_slice(session, call.services.sandbox, replay)
    call.services.replica.publisher.publish_soon(messages)
    return ReplayCount(count=count, dry_run=given.dry_run, reason=reason)


async def _why_nobody_can_get_it(session: Session, pipeline_id: str, given: Replay) -> str | None:
    if not given.subscriber_id:
        pipeline = (await get_pipelines(session, [pipeline_id], subscribers=False))[pipeline_id]
        return "The pipeline was deleted." if pipeline.deleted else None
    subscriber = (await get_subscribers(session, [given.subscriber_id])).get(given.subscriber_id)
    if not subscriber or subscriber.pipeline_id != pipeline_id:
        raise invalid_field("subscriberId", "is not a subscriber of this pipeline")
    return _DISABLED if subscriber.settings.disabled else None


def _why_left_out(plan: ReplayPlan) -> str | None:
    return _EXCLUDED if plan.excluded else _DISABLED if plan.disabled else None


def _why_nothing_is_sent(job: JobSummary, scope: ReplayScope) -> str:
    if job.status == "pending":
        return "The job's actions have not run yet."
    if scope.delivery_status:
        return (
            "Its failed deliveries' subscribers were deleted." if job.error else "No delivery of this job has failed."
        )
    return "It is still being delivered." if job.status == "processing" else "The pipeline has no subscribers."


async def _count(call: Call, session: Session, replay: StoredReplay) -> tuple[int, str | None]:
    """Returns how many jobs a replay sends, and why that is none or may be fewer."""
    count = await replays.count_replayable_jobs(session, replay)
    none = f"No {replay.status} job in that time has anything to send to an enabled subscriber that wants it."
    if not (changed_id := await replays.get_latest_when_change(session, replay)):
        return count, None if count else none
    most = await jobs_per(session, replay, _MOST_EVALUATED)
    older = replay._replace(before_id=min(replay.before_id, changed_id))
    job_ids = await replays.list_replayable_jobs(session, older, most + 1)
    plan = await plan_replay(session, call.services.sandbox, job_ids[:most], ReplayScope.of(replay))
    if len(job_ids) > most or plan.cut_after_id:
        return count, "At most this many: a `when` has changed since these jobs, and is evaluated as each is sent."
    count -= len(job_ids) - plan.job_count
    return count, None if count else _why_left_out(plan) or none
