"""/jobs/{id}"""

from __future__ import annotations

from functools import partial

from aiohttp import web

from ingest.access.caller import ADMIN, OPERATOR, VIEWER
from ingest.api.endpoint import Audited, Endpoints, Read
from ingest.api.jobs.advice import advice_for
from ingest.api.jobs.delivery_views import delivery_views, skipped_views
from ingest.api.jobs.subscriber_results import result_for, results_of_job
from ingest.api.jobs.visible_job import (
    get_stored_job,
    get_summary,
    require_bodies,
    shown_json,
    shown_result,
    visible_job,
)
from ingest.api.results import Deleted, Done, Listing, WithRawJson
from ingest.errors import RequestError, not_found
from ingest.receiving.answers import INERT_HEADERS
from shared.actions.mask import MASKED
from shared.body.reading import Body, is_labelled_json
from shared.concurrency.tasks import map_off_loop
from shared.jobs.visibility import VisibleJob
from shared.model.filters import AttemptPage
from shared.model.job import Attempt, Job, JobScope, PayloadEncoding
from shared.model.pull import CLIENT_FAILED
from shared.store.deleting.erasure import erase_jobs
from shared.store.history import jobs
from shared.store.history.jobs import AttemptRow
from shared.store.security.audit import AuditEvent

endpoints = Endpoints()

_BYTES = "application/octet-stream"
_MOST_ATTEMPTS = 1000
_WITHHELD = "It is withheld, since it may hold values that a mask was meant to hide."


@endpoints.read("/jobs/{id}", VIEWER, Job, query=JobScope)
async def read_job(call: Read, scope: JobScope) -> WithRawJson:
    """Read a job: its payload and result, where each delivery stands, and the last attempts."""
    async with call.db.snapshot() as session:
        job = await get_stored_job(session, call.id)
        deliveries = (await delivery_views(session, [call.id], scope.subscriber_id)).get(call.id, [])
        attempt_count = await jobs.count_attempts(session, call.id, scope.subscriber_id)
        first = max(0, attempt_count - _MOST_ATTEMPTS)
        attempts = await jobs.list_attempts(session, call.id, scope.subscriber_id, limit=_MOST_ATTEMPTS, offset=first)
        stop = job.summary.error or job.summary.reason if job.stage == "stopped" else None
        skipped, skipped_count = (
            ([], 0)
            if job.stage == "pending"
            else await skipped_views(
                session, job.summary, scope.subscriber_id, stop, has_batches=bool(job.pipeline.settings.batch_type_path)
            )
        )
    visible = await visible_job(call, job)
    absence: PayloadEncoding = "dropped" if job.bodies.is_dropped else "withheld"
    encoding, payload = (
        await shown_json(call.services.bodies, visible.payload) if visible.payload else (absence, "null")
    )
    if visible.result and visible.result != visible.payload:
        result_encoding, result = await shown_result(call.services.bodies, visible.result)
    else:
        result_encoding, result = (encoding, payload) if visible.result else ("json", "null")
    own_results, has_more_results = await results_of_job(call, job, visible, scope.subscriber_id)
    view = Job(
        **vars(job.summary),
        advice=advice_for(job, visible.payload, deliveries, skipped_count),
        content_type=job.bodies.content_type,
        headers=visible.context["headers"],
        query=visible.context["query"],
        subscribers=deliveries,
        skipped=skipped,
        skipped_count=skipped_count,
        deliveries=await map_off_loop(partial(_attempt_view, visible), attempts),
        attempt_count=attempt_count,
        payload_encoding=encoding,
        result_encoding=result_encoding,
        payload_note=visible.note,
        has_more_subscriber_results=has_more_results,
    )
    return WithRawJson(view, {"payload": payload, "result": result, "subscriberResults": own_results})


@endpoints.audited("DELETE", "/jobs/{id}", ADMIN, Deleted)
async def erase_job(call: Audited) -> Done:
    """Erase a job with all that it holds, and call off its deliveries."""
    job = await get_summary(call.db, call.id)
    if not await erase_jobs(call.db, [job.id]):
        raise not_found("job")
    return Done(Deleted(id=job.id), [AuditEvent("job.erase", job.id, None, job.pipeline_id)])


@endpoints.read("/jobs/{id}/deliveries", VIEWER, Attempt, query=AttemptPage)
async def list_attempts(call: Read, page: AttemptPage) -> Listing:
    """List a job's attempts, oldest first."""
    async with call.db.snapshot() as session:
        job = await get_stored_job(session, call.id)
        rows = await jobs.list_attempts(session, call.id, limit=page.limit, offset=page.offset)
        total = await jobs.count_attempts(session, call.id)
    visible = await visible_job(call, job)
    return Listing.of(await map_off_loop(partial(_attempt_view, visible), rows), page, total)


@endpoints.read("/jobs/{id}/payload", OPERATOR, _BYTES)
async def download_payload(call: Read) -> web.Response:
    """Download a job's body as it was received, less masked values."""
    async with call.db.snapshot() as session:
        job = await get_stored_job(session, call.id)
    require_bodies(job.summary)
    visible = await visible_job(call, job)
    return _download(visible.payload, f"{call.id}-payload", visible.note)


@endpoints.read("/jobs/{id}/result", OPERATOR, _BYTES, query=JobScope)
async def download_result(call: Read, scope: JobScope) -> web.Response:
    """Download a job's body as it is sent: after the pipeline's actions or, with `subscriberId`, after its own too."""
    async with call.db.snapshot() as session:
        job = await get_stored_job(session, call.id)
    require_bodies(job.summary)
    if job.stage != "split":
        raise RequestError(409, "no_result", "The job has no result, since its actions have not run to their end.")
    visible = await visible_job(call, job)
    result = await result_for(call, job, visible, scope.subscriber_id) if scope.subscriber_id else visible.result
    return _download(result, f"{call.id}-result", None)


def _download(body: Body | None, name: str, why_withheld: str | None) -> web.Response:
    """A sender's bytes get neither their content type nor an extension such as .html, or a browser might run them."""
    if not body:
        raise RequestError(409, "payload_withheld", why_withheld or _WITHHELD)
    headers = {
        **dict(INERT_HEADERS),
        "Cache-Control": "no-store",
        "Content-Disposition": f'attachment; filename="{name}.{"json" if is_labelled_json(body) else "bin"}"',
    }
    return web.Response(body=body.data, content_type=_BYTES, headers=headers)


def _attempt_view(visible: VisibleJob, row: AttemptRow) -> Attempt:
    answer = None if row.response is None else visible.shown_answer(row.response.decode(errors="replace"))
    is_explained = row.error == CLIENT_FAILED and answer and answer != MASKED
    return Attempt(
        subscriber_id=row.subscriber_id,
        subscriber_url=row.url,
        attempt=row.attempt,
        success=row.error is None,
        status_code=row.status_code,
        error=f"{row.error}: {answer}" if is_explained else row.error,
        response_body=answer,
        duration_ms=row.duration_ms,
        attempted_at=row.attempted_at,
    )
