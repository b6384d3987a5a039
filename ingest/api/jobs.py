"""/jobs/{id}"""

from __future__ import annotations

from functools import partial

from ingest.api.advice import advice_for
from ingest.api.delivery_views import delivery_views, skipped_views
from ingest.api.operation import Call, Download, Listing, Operations, WithRawJson
from ingest.api.visible_job import get_stored_job, shown_json, visible_job
from ingest.errors import RequestError
from shared.body.reading import Body
from shared.concurrency.tasks import map_off_loop
from shared.jobs.visibility import VisibleJob
from shared.model.filters import AttemptPage
from shared.model.job import Attempt, Job, JobScope
from shared.model.urls import display_url
from shared.store import jobs
from shared.store.jobs import AttemptRow

operations = Operations()

_MOST_ATTEMPTS = 1000
_WITHHELD = "It is withheld, since it may hold values that a mask was meant to hide."


@operations.add("GET", "/jobs/{id}", Job, query=JobScope)
async def read_job(call: Call, scope: JobScope) -> WithRawJson:
    """Read a job: its payload and result, where each delivery stands, and the last attempts."""
    async with call.services.database.snapshot() as session:
        job = await get_stored_job(session, call.id)
        deliveries = (await delivery_views(session, [call.id], scope.subscriber_id)).get(call.id, [])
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
        advice=advice_for(job, deliveries, skipped_count),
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


@operations.add("GET", "/jobs/{id}/payload", None)
async def download_payload(call: Call) -> Download:
    """Download a job's body as it was received, less masked values."""
    async with call.services.database.snapshot() as session:
        job = await get_stored_job(session, call.id)
    visible = await visible_job(call.services, job)
    return _download(visible.payload, f"{call.id}-payload", visible.note)


@operations.add("GET", "/jobs/{id}/result", None)
async def download_result(call: Call) -> Download:
    """Download a job's body as it is sent."""
    async with call.services.database.snapshot() as session:
        job = await get_stored_job(session, call.id)
    if job.stage != "split":
        raise RequestError(409, "no_result", "The job has no result, since its actions have not run to their end.")
    return _download((await visible_job(call.services, job)).result, f"{call.id}-result", None)


def _download(body: Body | None, name: str, why_withheld: str | None) -> Download:
    """Only JSON gets its extension, since a file that ends in .html or .svg would run when it is opened."""
    if not body:
        raise RequestError(409, "payload_withheld", why_withheld or _WITHHELD)
    is_json = (body.content_type or "").partition(";")[0].strip().lower().endswith(("/json", "+json"))
    return Download(body.data, f"{name}.{'json' if is_json else 'bin'}")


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
