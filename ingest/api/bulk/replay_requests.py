"""Works out which deliveries a replay's options name, and why there may be none. It does no I/O."""

from __future__ import annotations

from ingest.errors import invalid_field
from shared.model.bulk import BulkRequest, JobReplay, Replay
from shared.model.job import JobSummary

NOT_RUN = "The job's actions have not run yet."
_NONE_FAILED = "No delivery of this job has failed."
_RETRY_INSTEAD = "Retry it, to try what waits now."
_OTHER_VERBS = {"waiting": "retry", "retrying": "retry", "unsent": "backfill"}


def job_replay_request(job: JobSummary, given: JobReplay) -> BulkRequest:
    request = replay_request(job.pipeline_id, given, job.id)
    if given.all or (given.subscriber_id and not (given.status or given.delivery_status)):
        request = _for_whole_jobs(request, "all", given.subscriber_id if given.delivery_status else None)
    elif given.reprocess and request.selection.has_failure:
        request = _for_whole_jobs(request, "byStatus", None)
    return request


def replay_request(pipeline_id: str, given: Replay, job_id: str | None = None) -> BulkRequest:
    """The filters select the jobs, and also say which of their deliveries are sent again."""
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
        return _for_whole_jobs(request, "all" if status or given.subscriber_id else "byStatus", given.subscriber_id)
    if status:  # A subscriber that is named gets these jobs even if it had no delivery of them.
        return _for_whole_jobs(request, "all", None)
    failures = {"selection": selection.model_copy(update={"has_failure": True}), "deliveries": "failed"}
    return request.model_copy(update=failures | {"rerun_statuses": ("failed",)})


def _for_whole_jobs(request: BulkRequest, deliveries: str, with_delivery_to: str | None) -> BulkRequest:
    """Selects jobs whether or not they have a failure. If the actions had stopped one, they run on it again."""
    selection = request.selection.model_copy(update={"subscriber_id": with_delivery_to, "has_failure": False})
    return request.model_copy(
        update={"selection": selection, "deliveries": deliveries, "rerun_statuses": ("failed", "filtered")}
    )


def why_job_is_not_sent(job: JobSummary, request: BulkRequest) -> str:
    if job.status == "pending":
        return NOT_RUN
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
