"""Retry, cancel, replay, backfill and erase: what each call selects, and why it may have nothing to do."""

from __future__ import annotations

from ingest.access.audit_events import pipeline_event, subscriber_event
from ingest.access.caller import ADMIN, OPERATOR
from ingest.api.bulk.replay_requests import NOT_RUN, job_replay_request, replay_request, why_job_is_not_sent
from ingest.api.bulk.start import BulkStart
from ingest.api.endpoint import Audited, Endpoints
from ingest.api.jobs.visible_job import get_summary, require_bodies
from ingest.api.lookup import get_pipeline, get_subscriber
from ingest.api.results import Done
from ingest.errors import RequestError, invalid_field, not_found
from shared.bulk.erase import what_may_be_missed
from shared.bulk.replay import DISABLED
from shared.bulk.waiting import PAUSED
from shared.enums import AuditAction, Verb
from shared.model.bulk import Backfill, BacklogCall, BulkRequest, BulkResult, Erasure, JobCall, JobReplay, Replay
from shared.model.filters import JobCriteria, Selection
from shared.store.configuration.pipelines import get_pipelines
from shared.store.configuration.subscribers import StoredSubscriber, get_pipeline_id_of, get_subscribers
from shared.store.security.audit import AuditEvent

endpoints = Endpoints()

_NOT_OF_THIS_PIPELINE = "is not a subscriber of this pipeline"


@endpoints.audited("POST", "/jobs/{id}/retry", OPERATOR, BulkResult, body=JobCall)
async def retry_job(call: Audited, given: JobCall) -> Done:
    """Try a job's waiting deliveries now."""
    return await _on_job(call, "retry", "job.retry", given)


@endpoints.audited("POST", "/jobs/{id}/cancel", OPERATOR, BulkResult, body=JobCall)
async def cancel_job(call: Audited, given: JobCall) -> Done:
    """Call off a job's waiting deliveries."""
    return await _on_job(call, "cancel", "job.cancel", given)


@endpoints.audited("POST", "/subscribers/{id}/retry", OPERATOR, BulkResult, body=BacklogCall)
async def retry_backlog(call: Audited, given: BacklogCall) -> Done:
    """Try a subscriber's waiting deliveries now."""
    return await _on_backlog(call, "retry", "subscriber.retry", given)


@endpoints.audited("POST", "/subscribers/{id}/cancel", OPERATOR, BulkResult, body=BacklogCall)
async def cancel_backlog(call: Audited, given: BacklogCall) -> Done:
    """Call off a subscriber's waiting deliveries."""
    return await _on_backlog(call, "cancel", "subscriber.cancel", given)


@endpoints.audited("POST", "/subscribers/{id}/backfill", OPERATOR, BulkResult, body=Backfill)
async def backfill(call: Audited, given: Backfill) -> Done:
    """Send a subscriber the jobs that it wants now and never got."""
    subscriber = await get_subscriber(call.db, call.id)
    start = BulkStart(call, given, subscriber_event("subscriber.backfill", subscriber))
    if subscriber.settings.disabled:
        return start.nothing(DISABLED)
    selection = Selection(
        pipeline_id=subscriber.pipeline_id,
        subscriber_id=call.id,
        delivery_status="unsent",
        only_wanted=not given.ignore_when,
    )
    options = given.model_dump(by_alias=False, exclude={"dry_run"})
    request = BulkRequest(verb="backfill", selection=selection, subscriber_id=call.id, deliveries="unsent", **options)
    return await start.run(request, if_none="It has missed no job that it wants in that time.")


@endpoints.audited("POST", "/jobs/{id}/replay", OPERATOR, BulkResult, body=JobReplay)
async def replay_job(call: Audited, given: JobReplay) -> Done:
    """Send a job's failed deliveries again, or run its actions again if they failed."""
    job = await get_summary(call.db, call.id)
    require_bodies(job)
    _require_own_pipeline(call, job.pipeline_id, given)
    request = job_replay_request(job, given)
    start = BulkStart(call, given, AuditEvent("job.replay", job.id, None, job.pipeline_id))
    return await _replay(start, request, why_job_is_not_sent(job, request))


@endpoints.audited("POST", "/pipelines/{id}/replay", OPERATOR, BulkResult, body=Replay)
async def replay_pipeline(call: Audited, given: Replay) -> Done:
    """Send a pipeline's jobs again."""
    pipeline = await get_pipeline(call.db, call.id, subscribers=False)
    _require_own_pipeline(call, call.id, given)
    start = BulkStart(call, given, pipeline_event("pipeline.replay", pipeline))
    request = replay_request(call.id, given)
    kind = "failed" if request.selection.has_failure else request.selection.status or "such"
    if_none = f"No {kind} job in that time has anything to send to an enabled subscriber that wants it."
    return await _replay(start, request, f"{if_none} A delivery that still waits needs a retry.")


@endpoints.audited("POST", "/pipelines/{id}/erase", ADMIN, BulkResult, body=Erasure)
async def erase(call: Audited, given: Erasure) -> Done:
    """Erase a pipeline's jobs with all that they hold."""
    # A deleted pipeline's jobs are stored until they expire, so they can be erased too.
    if not (pipeline := (await get_pipelines(call.db, [call.id], subscribers=False)).get(call.id)):
        raise not_found("pipeline")
    _require_own_pipeline(call, call.id, given)
    if given.subscriber_id and await get_pipeline_id_of(call.db, given.subscriber_id) != call.id:
        raise _foreign(call, "subscriber", _NOT_OF_THIS_PIPELINE)
    selection = given.selection(given.status).model_copy(update={"pipeline_id": call.id})
    request = BulkRequest(verb="erase", selection=selection, since=given.since, until=given.until)
    caveat = await what_may_be_missed(call.db, pipeline, request)
    start = BulkStart(call, given, pipeline_event("pipeline.erase", pipeline), caveat)
    return await start.run(request, if_none="No job matches the filters.")


async def _on_job(call: Audited, verb: Verb, action: AuditAction, given: JobCall) -> Done:
    job = await get_summary(call.db, call.id)
    await _named_subscriber(call, job.pipeline_id, given.subscriber_id)
    selection = Selection(pipeline_id=job.pipeline_id, job_id=job.id)
    request = BulkRequest(verb=verb, selection=selection, subscriber_id=given.subscriber_id)
    if_none = NOT_RUN if job.status == "pending" else "No such delivery is waiting. One that has ended can be replayed."
    start = BulkStart(call, given, AuditEvent(action, job.id, None, job.pipeline_id))
    return await start.run(request, if_none=if_none)


async def _on_backlog(call: Audited, verb: Verb, action: AuditAction, given: BacklogCall) -> Done:
    subscriber = await get_subscriber(call.db, call.id)
    start = BulkStart(call, given, subscriber_event(action, subscriber))
    if verb == "retry" and subscriber.settings.paused:
        return start.nothing(PAUSED)
    selection = Selection(pipeline_id=subscriber.pipeline_id, subscriber_id=call.id, delivery_status="waiting")
    request = BulkRequest(verb=verb, selection=selection, subscriber_id=call.id, since=given.since, until=given.until)
    return await start.run(request, if_none="No delivery from that time is waiting.")


async def _named_subscriber(call: Audited, pipeline_id: str, id_: str | None) -> StoredSubscriber | None:
    if not id_:
        return None
    subscriber = (await get_subscribers(call.db, [id_])).get(id_)
    if not subscriber or subscriber.pipeline_id != pipeline_id:
        raise _foreign(call, "subscriber", _NOT_OF_THIS_PIPELINE)
    return subscriber


def _require_own_pipeline(call: Audited, pipeline_id: str, given: JobCriteria) -> None:
    if given.pipeline_id not in (None, pipeline_id):
        raise _foreign(call, "pipeline", "names another pipeline than the call does")


def _foreign(call: Audited, thing: str, problem: str) -> RequestError:
    """A key with a scope gets a 404, since any other answer could confirm an id that lies outside its scope."""
    if call.caller.scope is None:
        return invalid_field(f"{thing}Id", problem)
    return RequestError(404, "not_found", f"{thing}Id: {problem}")


async def _replay(start: BulkStart, request: BulkRequest, if_none: str) -> Done:
    pipeline_id = request.selection.pipeline_id or ""
    subscriber = await _named_subscriber(start.call, pipeline_id, request.subscriber_id)
    if subscriber and subscriber.settings.disabled:
        return start.nothing(DISABLED)
    if (await get_pipelines(start.call.db, [pipeline_id], subscribers=False))[pipeline_id].deleted:
        return start.nothing("The pipeline was deleted.")
    return await start.run(request, if_none=if_none)
