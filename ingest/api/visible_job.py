"""Reads the job that a call names, and turns its bodies into JSON."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress

from ingest.errors import RequestError, not_found
from ingest.services import Services
from shared.body.reading import Body
from shared.body.values import dump
from shared.jobs.summaries import summaries
from shared.jobs.visibility import Masking, StoredJob, VisibleJob, list_stored_jobs, visible_part
from shared.model.job import JobSummary, PayloadEncoding
from shared.store.database import Executor


async def get_summary(db: Executor, job_id: str) -> JobSummary:
    if not (found := await summaries(db, [job_id])):
        raise not_found("job")
    return found[0]


async def get_stored_job(snapshot: Executor, job_id: str) -> StoredJob:
    if not (job := (await list_stored_jobs(snapshot, [job_id])).get(job_id)):
        raise not_found("job")
    return job


async def visible_job(services: Services, job: StoredJob) -> VisibleJob:
    return await visible_part(services.sandbox, Masking.of(job))


async def shown_json(services: Services, body: Body) -> tuple[PayloadEncoding, str]:
    with suppress(RequestError):
        reading = await services.bodies.read(body)
        if not (reading.has_files or reading.encoding_error):
            return "json", reading.text
    try:
        return "text", dump(body.data.decode())
    except UnicodeDecodeError:
        return "base64", f'"{b64encode(body.data).decode()}"'
