"""/jobs"""

from __future__ import annotations

from functools import partial

from ingest.api.delivery_views import delivery_views, skipped_views
from ingest.api.operation import Call, Listing, Operations, Pagination, WithRawJson
from ingest.api.visible_job import VisibleJob, get_stored_job, shown_json, summaries, visible_job
from shared.concurrency.tasks import map_off_loop
from shared.ids import id_range
from shared.model.job import Attempt, AttemptPage, Job, JobFilter, JobScope, JobSummary
from shared.model.urls import display_url
from shared.store import jobs
from shared.store.jobs import AttemptRow, JobSelection

operations = Operations()

_MOST_COUNTED = 10_000
_MOST_ATTEMPTS = 1000


@operations.add("GET", "/jobs", JobSummary, query=JobFilter)
async def list_jobs(call: Call, wanted: JobFilter) -> Listing:
    """List jobs, newest first."""
    after_id, before_id = id_range(wanted.since, wanted.until)
    before_id = min(before_id, wanted.cursor or before_id)
    selection = JobSelection(after_id, before_id, wanted.status, wanted.pipeline_id, wanted.delivery_id)
    async with call.services.database.snapshot() as session:
        ids = await jobs.list_job_ids(session, selection, limit=wanted.limit + 1, offset=wanted.offset)
        page, has_more = await summaries(session, ids[: wanted.limit]), len(ids) > wanted.limit
        total = wanted.offset + len(ids)
        if has_more or (wanted.offset and not ids):
            total = await jobs.count_jobs(session, selection, _MOST_COUNTED + 1)
    # A job whose delivery id is now masked is left out, because a match would give that id away.
    shown = [job for job in page if wanted.delivery_id in (None, job.delivery_id)]
    total -= len(page) - len(shown)
    pagination = Pagination(
        limit=wanted.limit,
        offset=wanted.offset,
        total=total if total <= _MOST_COUNTED else None,
        has_more=has_more,
        next_cursor=page[-1].id if has_more else None,
    )
    return Listing(shown, pagination)


@operations.add("GET", "/jobs/{id}", Job, query=JobScope)
async def read_job(call: Call, scope: JobScope) -> WithRawJson:
    """Read a job: its payload and result, where each delivery stands, and the last attempts."""
    async with call.services.database.snapshot() as session:
        job = await get_stored_job(session, call.id)
        deliveries = await delivery_views(session, call.id, scope.subscriber_id)
        attempt_count = await jobs.count_attempts(session, call.id, scope.subscriber_id)
        first = max(0, attempt_count - _MOST_ATTEMPTS)
        attempts = await jobs.list_attempts(session, call.id, scope.subscriber_id, limit=_MOST_ATTEMPTS, offset=first)
        stop = job.summary.error or job.summary.reason if job.stage == "stopped" else None
        skipped, skipped_count = (
            ([], 0) if job.stage == "pending" else await skipped_views(session, call.id, scope.subscriber_id, stop)
        )
    visible = await visible_job(call.services, job)
    encoding, payload = await shown_json(call.services, visible.payload) if visible.payload else ("withheld", "null")
    if visible.result and visible.result != visible.payload:
        _, result = await shown_json(call.services, visible.result)
    else:
        result = payload if visible.result else "null"
    view = Job(
        **vars(job.summary),
        content_type=job.bodies.content_type,
        headers=visible.context["headers"],
        query=visible.context["query"],
        subscribers=deliveries,
        skipped=skipped,
        skipped_count=skipped_count,
        deliveries=await map_off_loop(partial(_attempt_view, visible), attempts),
        attempt_count=attempt_count,
        payload_encoding=encoding,
        payload_note=visible.note,
    )
    return WithRawJson(view, {"payload": payload, "result": result})


@operations.add("GET", "/jobs/{id}/deliveries", Attempt, query=AttemptPage)
async def list_attempts(call: Call, page: AttemptPage) -> Listing:
    """List a job's attempts, oldest first."""
    async with call.services.database.snapshot() as session:
        job = await get_stored_job(session, call.id)
        rows = await jobs.list_attempts(session, call.id, limit=page.limit, offset=page.offset)
        total = await jobs.count_attempts(session, call.id)
    visible = await visible_job(call.services, job)
    return Listing.of(await map_off_loop(partial(_attempt_view, visible), rows), page, total)


def _attempt_view(visible: VisibleJob, row: AttemptRow) -> Attempt:
    return Attempt(
        subscriber_id=row.subscriber_id,
        subscriber_url=display_url(row.url),  # The first release stored whole URLs.
        attempt=row.attempt,
        success=row.error is None,
        status_code=row.status_code,
        error=row.error,
        response_body=None if row.response is None else visible.shown_answer(row.response.decode(errors="replace")),
        duration_ms=row.duration_ms,
        attempted_at=row.attempted_at,
    )
