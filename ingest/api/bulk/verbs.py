"""Retry, cancel, replay, backfill and erase: what each call selects, and why it may have nothing to do."""

from __future__ import annotations

from ingest.access.audit_events import pipeline_event, subscriber_event
from ingest.access.caller import ADMIN, OPERATOR
from ingest.api.bulk.start import BulkStart
from ingest.api.endpoint import Audited, Endpoints
from ingest.api.jobs.visible_job import get_summary, require_bodies
from ingest.api.lookup import get_pipeline, get_subscriber
from ingest.api.results import Done
from ingest.errors import RequestError, invalid_field, not_found
from shared.bulk.replay import DISABLED
from shared.bulk.waiting import PAUSED
from shared.enums import AuditAction, Verb
from shared.model.bulk import Backfill, BacklogCall, BulkRequest, BulkResult, Erasure, JobCall, JobReplay, Replay
from shared.model.filters import JobCriteria, Selection
from shared.model.job import JobSummary
from shared.store.configuration.pipelines import get_pipelines
from shared.store.configuration.subscribers import StoredSubscriber, get_pipeline_id_of, get_subscribers
from shared.store.security.audit import AuditEvent

endpoints = Endpoints()

_NOT_OF_THIS_PIPELINE = "is not a subscriber of this pipeline"
_BLIND_TO_MASKS = (
    "A search sees neither masked values nor withheld payloads. Jobs from before a mask, and jobs whose actions "
    "failed, may still store the text: erase those by their time or status."
)
_NOT_RUN = "The job's actions have not run yet."
_NONE_FAILED = "No delivery of this job has failed."
_RETRY_INSTEAD = "Retry it, to try what waits now."
_OTHER_VERBS = {"waiting": "retry", "retrying": "retry", "unsent": "backfill"}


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
    request = _replay_request(job.pipeline_id, given, job.id)
    if given.all or (given.subscriber_id and not (given.status or given.delivery_status)):
        request = _sending(request, "all", given.subscriber_id if given.delivery_status else None)
    elif given.reprocess and request.selection.has_failure:
        request = _sending(request, "byStatus", None)
    start = BulkStart(call, given, AuditEvent("job.replay", job.id, None, job.pipeline_id))
    return await _replay(start, request, _why_job_is_not_sent(job, request))


@endpoints.audited("POST", "/pipelines/{id}/replay", OPERATOR, BulkResult, body=Replay)
async def replay_pipeline(call: Audited, given: Replay) -> Done:
    """Send a pipeline's jobs again. It takes the filters of the list of jobs."""
    pipeline = await get_pipeline(call.db, call.id, subscribers=False)
    _require_own_pipeline(call, call.id, given)
    start = BulkStart(call, given, pipeline_event("pipeline.replay", pipeline))
    request = _replay_request(call.id, given)
    kind = "failed" if request.selection.has_failure else request.selection.status or "such"
    if_none = f"No {kind} job in that time has anything to send to an enabled subscriber that wants it."
    return await _replay(start, request, f"{if_none} A delivery that still waits needs a retry.")


@endpoints.audited("POST", "/pipelines/{id}/erase", ADMIN, BulkResult, body=Erasure)
async def erase(call: Audited, given: Erasure) -> Done:
    """Erase a pipeline's jobs with all that they hold. It takes the filters of the list of jobs."""
    # A deleted pipeline's jobs are stored until they expire, so they can be erased too.
    if not (pipeline := (await get_pipelines(call.db, [call.id], subscribers=False)).get(call.id)):
        raise not_found("pipeline")
    _require_own_pipeline(call, call.id, given)
    if given.subscriber_id and await get_pipeline_id_of(call.db, given.subscriber_id) != call.id:
        raise _foreign(call, "subscriber", _NOT_OF_THIS_PIPELINE)
    selection = given.selection(given.status).model_copy(update={"pipeline_id": call.id})
    request = BulkRequest(verb="erase", selection=selection, since=given.since, until=given.until)
    caveat = _BLIND_TO_MASKS if (given.q or given.delivery_id) and pipeline.history.has_masks else None
    start = BulkStart(call, given, pipeline_event("pipeline.erase", pipeline), caveat)
    return await start.run(request, if_none="No job matches the filters.")


async def _on_job(call: Audited, verb: Verb, action: AuditAction, given: JobCall) -> Done:
    job = await get_summary(call.db, call.id)
    await _named_subscriber(call, job.pipeline_id, given.subscriber_id)
    selection = Selection(pipeline_id=job.pipeline_id, job_id=job.id)
    request = BulkRequest(verb=verb, selection=selection, subscriber_id=given.subscriber_id)
    if_none = (
        _NOT_RUN if job.status == "pending" else "No such delivery is waiting. One that has ended can be replayed."
    )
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
    """For a key with a scope, an id that may lie outside it does not exist."""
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


def _replay_request(pipeline_id: str, given: Replay, job_id: str | None = None) -> BulkRequest:
    """Of each job that the filters list, it sends the deliveries that they name."""
    if verb := _OTHER_VERBS.get(given.delivery_status or ""):
        raise invalid_field("deliveryStatus", f"names deliveries that have not ended; use {verb} for those")
    status = None if given.status == "any" else given.status
    selection = given.selection(status).model_copy(update={"pipeline_id": pipeline_id, "job_id": job_id})
    options = given.model_dump(by_alias=False, include={"subscriber_id", "ignore_when", "reprocess", "since", "until"})
    request = BulkRequest(verb="replay", selection=selection, **options)
    if given.delivery_status:
        return request.model_copy(update={"deliveries": given.delivery_status})
    if status in ("failed", "cancelled"):
        return request.model_copy(update={"deliveries": status, "rerun_statuses": (status,)})
    if given.status == "any" or selection.q or selection.event_type or selection.provider_event_id:
        return _sending(request, "all" if status or given.subscriber_id else "byStatus", given.subscriber_id)
    if status:  # A subscriber that is named gets these jobs even if it had no delivery of them.
        return _sending(request, "all", None)
    failures = {"selection": selection.model_copy(update={"has_failure": True}), "deliveries": "failed"}
    return request.model_copy(update=failures | {"rerun_statuses": ("failed",)})


def _sending(request: BulkRequest, deliveries: str, with_delivery_to: str | None) -> BulkRequest:
    """Returns the request for whole jobs. Those that the actions had stopped run through them again."""
    selection = request.selection.model_copy(update={"subscriber_id": with_delivery_to, "has_failure": False})
    return request.model_copy(
        update={"selection": selection, "deliveries": deliveries, "rerun_statuses": ("failed", "filtered")}
    )


def _why_job_is_not_sent(job: JobSummary, request: BulkRequest) -> str:
    if job.status == "pending":
        return _NOT_RUN
    narrowing = request.selection.model_dump(
        include={"status", "delivery_status", "q", "event_type", "provider_event_id"}
    )
    if any(narrowing.values()) or request.since or request.until:
        return "The job does not match the filters, or has no such delivery."
    only_failures, is_open = request.deliveries == "failed", job.status == "processing"
    if not only_failures:
        return f"It is still being delivered. {_RETRY_INSTEAD}" if is_open else "The pipeline has no subscribers."
    if job.error:
        return "Its failed deliveries' subscribers were deleted."
    if job.status == "cancelled":
        return f"{_NONE_FAILED} To send it all the same, name a subscriber, or set `all`."
    return f"{_NONE_FAILED} {_RETRY_INSTEAD}" if is_open else _NONE_FAILED
