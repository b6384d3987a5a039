"""Retry, cancel, replay and backfill: what each call selects, and why it may have nothing to do."""

from __future__ import annotations

from ingest.api.bulk_start import nothing, start
from ingest.api.lookup import get_pipeline, get_subscriber
from ingest.api.operation import Call, Operations
from ingest.api.visible_job import get_summary
from ingest.errors import invalid_field
from shared.bulk.replay import DISABLED
from shared.bulk.waiting import PAUSED
from shared.enums import Verb
from shared.model.bulk import Backfill, BacklogCall, BulkRequest, BulkResult, JobCall, JobReplay, Replay
from shared.model.filters import Selection
from shared.model.job import JobSummary
from shared.store.pipelines import get_pipelines
from shared.store.subscribers import StoredSubscriber, get_subscribers

operations = Operations()

_NOT_RUN = "The job's actions have not run yet."
_NONE_FAILED = "No delivery of this job has failed."
_RETRY_INSTEAD = "Retry it, to try what waits now."
_OTHER_VERBS = {"waiting": "retry", "retrying": "retry", "unsent": "backfill"}


@operations.add("POST", "/jobs/{id}/retry", BulkResult, body=JobCall)
async def retry_job(call: Call, given: JobCall) -> BulkResult:
    """Try a job's waiting deliveries now."""
    return await _on_job(call, "retry", given)


@operations.add("POST", "/jobs/{id}/cancel", BulkResult, body=JobCall)
async def cancel_job(call: Call, given: JobCall) -> BulkResult:
    """Call off a job's waiting deliveries."""
    return await _on_job(call, "cancel", given)


@operations.add("POST", "/subscribers/{id}/retry", BulkResult, body=BacklogCall)
async def retry_backlog(call: Call, given: BacklogCall) -> BulkResult:
    """Try a subscriber's waiting deliveries now."""
    return await _on_backlog(call, "retry", given)


@operations.add("POST", "/subscribers/{id}/cancel", BulkResult, body=BacklogCall)
async def cancel_backlog(call: Call, given: BacklogCall) -> BulkResult:
    """Call off a subscriber's waiting deliveries."""
    return await _on_backlog(call, "cancel", given)


@operations.add("POST", "/subscribers/{id}/backfill", BulkResult, body=Backfill)
async def backfill(call: Call, given: Backfill) -> BulkResult:
    """Send a subscriber the jobs that it wants now and never got."""
    subscriber = await get_subscriber(call.services.database, call.id)
    if subscriber.settings.disabled:
        return nothing(DISABLED, dry_run=given.dry_run)
    selection = Selection(
        pipeline_id=subscriber.pipeline_id,
        subscriber_id=call.id,
        delivery_status="unsent",
        only_wanted=not given.ignore_when,
    )
    options = given.model_dump(by_alias=False, exclude={"dry_run"})
    request = BulkRequest(verb="backfill", selection=selection, subscriber_id=call.id, deliveries="unsent", **options)
    return await start(call, request, dry_run=given.dry_run, if_none="It has missed no job that it wants in that time.")


@operations.add("POST", "/jobs/{id}/replay", BulkResult, body=JobReplay)
async def replay_job(call: Call, given: JobReplay) -> BulkResult:
    """Send a job's failed deliveries again, or run its actions again if they failed."""
    job = await get_summary(call.services.database, call.id)
    request = _replay_request(job.pipeline_id, given, job.id)
    if given.all or (given.subscriber_id and not (given.status or given.delivery_status)):
        request = _sending(request, "all", given.subscriber_id if given.delivery_status else None)
    elif given.reprocess and request.selection.has_failure:
        request = _sending(request, "byStatus", None)
    return await _replay(call, given, request, _why_job_is_not_sent(job, request))


@operations.add("POST", "/pipelines/{id}/replay", BulkResult, body=Replay)
async def replay_pipeline(call: Call, given: Replay) -> BulkResult:
    """Send a pipeline's jobs again. It takes the filters of the list of jobs."""
    await get_pipeline(call.services.database, call.id, subscribers=False)
    request = _replay_request(call.id, given)
    kind = "failed" if request.selection.has_failure else request.selection.status or "such"
    if_none = f"No {kind} job in that time has anything to send to an enabled subscriber that wants it."
    return await _replay(call, given, request, f"{if_none} A delivery that still waits needs a retry.")


async def _on_job(call: Call, verb: Verb, given: JobCall) -> BulkResult:
    job = await get_summary(call.services.database, call.id)
    await _named_subscriber(call, job.pipeline_id, given.subscriber_id)
    selection = Selection(pipeline_id=job.pipeline_id, job_id=job.id)
    request = BulkRequest(verb=verb, selection=selection, subscriber_id=given.subscriber_id)
    if_none = (
        _NOT_RUN if job.status == "pending" else "No such delivery is waiting. One that has ended can be replayed."
    )
    return await start(call, request, dry_run=given.dry_run, if_none=if_none)


async def _on_backlog(call: Call, verb: Verb, given: BacklogCall) -> BulkResult:
    subscriber = await get_subscriber(call.services.database, call.id)
    if verb == "retry" and subscriber.settings.paused:
        return nothing(PAUSED, dry_run=given.dry_run)
    selection = Selection(pipeline_id=subscriber.pipeline_id, subscriber_id=call.id, delivery_status="waiting")
    request = BulkRequest(verb=verb, selection=selection, subscriber_id=call.id, since=given.since, until=given.until)
    return await start(call, request, dry_run=given.dry_run, if_none="No delivery from that time is waiting.")


async def _named_subscriber(call: Call, pipeline_id: str, id_: str | None) -> StoredSubscriber | None:
    if not id_:
        return None
    subscriber = (await get_subscribers(call.services.database, [id_])).get(id_)
    if not subscriber or subscriber.pipeline_id != pipeline_id:
        raise invalid_field("subscriberId", "is not a subscriber of this pipeline")
    return subscriber


async def _replay(call: Call, given: Replay, request: BulkRequest, if_none: str) -> BulkResult:
    pipeline_id = request.selection.pipeline_id or ""
    subscriber = await _named_subscriber(call, pipeline_id, given.subscriber_id)
    if subscriber and subscriber.settings.disabled:
        return nothing(DISABLED, dry_run=given.dry_run)
    if (await get_pipelines(call.services.database, [pipeline_id], subscribers=False))[pipeline_id].deleted:
        return nothing("The pipeline was deleted.", dry_run=given.dry_run)
    return await start(call, request, dry_run=given.dry_run, if_none=if_none)


def _replay_request(pipeline_id: str, given: Replay, job_id: str | None = None) -> BulkRequest:
    """Of each job that the filters list, it sends the deliveries that they name."""
    if given.pipeline_id not in (None, pipeline_id):
        raise invalid_field("pipelineId", "names another pipeline than the call does")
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
