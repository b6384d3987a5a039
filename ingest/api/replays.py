"""Replay of one job, or of many."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from ingest.api.jobs import summary
from ingest.api.operation import Call, Operations
from ingest.api.saving import get_pipeline
from ingest.errors import invalid_field
from shared.broker.messages import to_splitters
from shared.ids import first_id_at, id_range, new_id
from shared.model.job import JobReplay, PipelineReplay, ReplayCount
from shared.store.database import Session
from shared.store.replays import Reopened, Selection, advance_replay, count_replayable, reopen

operations = Operations()


async def _check_subscriber(session: Session, pipeline_id: str, subscriber_id: str | None) -> None:
    if subscriber_id and await session.value("find_subscribers_pipeline", subscriber_id) != pipeline_id:
        raise invalid_field("subscriberId", "is not a subscriber of this pipeline")


def _publish(call: Call, reopened: Reopened | None) -> None:
    if reopened:
        call.services.replica.publisher.publish_soon(to_splitters(reopened.pending_ids, reopened.queued_at))


@operations.add("POST", "/jobs/{id}/replay", ReplayCount, body=JobReplay)
async def replay_job(call: Call, wanted: JobReplay) -> ReplayCount:
    """Send a job's failed deliveries again, or run its actions again if they failed."""
    widen, named = wanted.all or bool(wanted.subscriber_id), bool(wanted.subscriber_id)
    rerun = ["failed", "filtered"] if widen else ["failed"]
    async with call.services.database.transaction() as session:
        await _check_subscriber(session, (await summary(session, call.id)).pipeline_id, wanted.subscriber_id)
        await session.connection.execute("savepoint untouched")
        reopened = await reopen(session, [call.id], wanted.subscriber_id, rerun=rerun, widen=widen, overrule_when=named)
        if wanted.dry_run:
            await session.connection.execute("rollback to untouched")
    _publish(call, None if wanted.dry_run else reopened)
    return ReplayCount(count=reopened.jobs, dry_run=wanted.dry_run)


@operations.add("POST", "/pipelines/{id}/replay", ReplayCount, body=PipelineReplay)
async def replay_pipeline(call: Call, wanted: PipelineReplay) -> ReplayCount:
    """Replay many jobs. The first are reopened at once, and the rest by a splitter."""
    after_id, before_id = id_range(wanted.since, wanted.until)
    before_id = min(before_id, first_id_at(datetime.now(UTC) + timedelta(milliseconds=1)))
    selection, reopened = Selection(call.id, wanted.subscriber_id, after_id, before_id, wanted.status), None
    async with call.services.database.transaction(timeout_s=60) as session:
        await get_pipeline(session, call.id, subscribers=False)
        await _check_subscriber(session, call.id, wanted.subscriber_id)
        if (count := await count_replayable(session, selection)) and not wanted.dry_run:
            await session.fetch("add_replay", replay_id := new_id(), *selection)
            reopened = await advance_replay(session, replay_id)
    _publish(call, reopened)
    return ReplayCount(count=count, dry_run=wanted.dry_run)
