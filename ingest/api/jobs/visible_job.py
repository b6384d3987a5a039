"""Reads the job that a call names, and turns its bodies into JSON."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress

from ingest.api.endpoint import Read
from ingest.bodies import Bodies
from ingest.errors import RequestError, not_found
from shared.body.reading import Body, is_labelled_json
from shared.body.values import dump
from shared.jobs.summaries import summaries
from shared.jobs.visibility import BODIES_DROPPED, Masking, StoredJob, VisibleJob, list_stored_jobs, visible_part
from shared.model.job import JobSummary, PayloadEncoding
from shared.store.database import Executor

_NEEDS_OPERATOR = "Bodies, headers and answers are shown only to keys with the role operator or admin."


async def get_summary(db: Executor, job_id: str) -> JobSummary:
    if not (found := await summaries(db, [job_id])):
        raise not_found("job")
    return found[0]


async def get_stored_job(snapshot: Executor, job_id: str) -> StoredJob:
    if not (job := (await list_stored_jobs(snapshot, [job_id])).get(job_id)):
        raise not_found("job")
    return job


async def visible_job(call: Read, job: StoredJob) -> VisibleJob:
    if call.caller.has_role("operator") or job.bodies.is_dropped:
        return await visible_part(call.services.sandbox, Masking.of(job, for_admin=call.caller.has_role("admin")))
    return Masking.of(job).withheld()._replace(note=_NEEDS_OPERATOR)


def require_bodies(job: JobSummary) -> None:
    if job.bodies_dropped_at:
        raise RequestError(409, "bodies_dropped", BODIES_DROPPED)


async def shown_json(bodies: Bodies, body: Body) -> tuple[PayloadEncoding, str]:
    with suppress(RequestError):
        reading = await bodies.read(body)
        if not (reading.has_files or reading.encoding_error):
            return "json", reading.text
    return _as_string(body)


async def shown_result(bodies: Bodies, result: Body) -> tuple[PayloadEncoding, str]:
    """For a result that the actions made. One that is not JSON is shown as the text that is sent, even if a form."""
    return await shown_json(bodies, result) if is_labelled_json(result) else _as_string(result)


def _as_string(body: Body) -> tuple[PayloadEncoding, str]:
    try:
        return "text", dump(body.data.decode())
    except UnicodeDecodeError:
        return "base64", f'"{b64encode(body.data).decode()}"'
