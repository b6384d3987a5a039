"""/jobs"""

from __future__ import annotations

import re

import sql
from ingest.api.operation import Call, Exact, Listing, Operations, Pagination
from ingest.api.payloads import VisibleJob, shown_json, visible_job
from ingest.api.waits import delivery_of, skipped_of
from ingest.errors import not_found
from ingest.providers import preset_for
from ingest.receiving.metadata import FALLBACK_ID_HEADERS
from shared.actions.mask import MASKED
from shared.ids import created_at, id_range
from shared.model.job import Attempt, AttemptPage, Job, JobFilter, JobScope, JobSummary
from shared.model.urls import display_url
from shared.store.database import Row, Session
from shared.store.pipelines import StoredPipeline, get_pipelines

operations = Operations()

ONE_SNAPSHOT = "isolation level repeatable read read only"
_MOST_COUNTED = 10_000
_MOST_SKIPPED = 100


async def summaries(session: Session, ids: list[str]) -> list[JobSummary]:
    rows = await session.fetch("summarize_jobs", ids)
    masking = {row["pipeline_id"] for row in rows if row["pipeline_version"] is not None}
    pipelines = await get_pipelines(session, masking, subscribers=False) if masking else {}
    return [_summary(row, pipelines.get(row["pipeline_id"])) for row in rows]


def _summary(row: Row, pipeline: StoredPipeline | None) -> JobSummary:
    fields = dict(row)
    version = fields.pop("pipeline_version")
    if pipeline and (masks := pipeline.masks.since(version)):
        preset = preset_for(pipeline.settings.source)
        for label, sources in (
            ("delivery_id", preset.id_fields or FALLBACK_ID_HEADERS),
            ("event_type", preset.event_fields),
        ):
            if fields[label] and any(map(masks.mask.hides, sources)):
                fields[label] = MASKED
        if error := fields["error"]:  # A plug-in's message may quote what has been masked since.
            fields["error"] = re.sub(r"(?s)(the plug-in raised \w+): .*", r"\1: its message is withheld", error)
    return JobSummary(**fields, created_at=created_at(row["id"]))


async def summary(session: Session, id_: str) -> JobSummary:
    if not (found := await summaries(session, [id_])):
        raise not_found("job")
    return found[0]


async def stored_job(session: Session, job_id: str) -> tuple[StoredPipeline, JobSummary, Row]:
    """Returns what `visible_job` needs. To be called in one snapshot."""
    job = await summary(session, job_id)
    (bodies,) = await session.fetch("get_bodies", job_id)
    return (await get_pipelines(session, [job.pipeline_id], subscribers=False))[job.pipeline_id], job, bodies


def _attempt(row: Row, visible: VisibleJob) -> Attempt:
    fields = dict(row)
    response = fields.pop("response")
    text = None if response is None else visible.shown_answer(response.decode(errors="replace"))
    # The first release stored whole URLs.
    return Attempt(**fields | {"subscriber_url": display_url(row["subscriber_url"])}, response_body=text)


@operations.add("GET", "/jobs", JobSummary, query=JobFilter)
async def list_jobs(call: Call, wanted: JobFilter) -> Listing:
    """List jobs, newest first."""
    query = sql.queries()["list_job_ids"].format(status=wanted.status or "all")
    after_id, before_id = id_range(wanted.since, wanted.until)
    filters = (after_id, min(before_id, wanted.cursor or before_id), wanted.pipeline_id, wanted.delivery_id)
    async with call.services.database.transaction(mode=ONE_SNAPSHOT) as session:
        ids = [str(row[0]) for row in await session.connection.fetch(query, *filters, wanted.limit + 1, wanted.offset)]
        jobs, more = await summaries(session, ids[: wanted.limit]), len(ids) > wanted.limit
        total = wanted.offset + len(ids)
        if more or (wanted.offset and not ids):
            total = await session.connection.fetchval(
                f"select count(*) from ({query}) j", *filters, _MOST_COUNTED + 1, 0
            )
    pagination = Pagination(
        limit=wanted.limit,
        offset=wanted.offset,
        total=total if total <= _MOST_COUNTED else None,
        has_more=more,
        next_cursor=jobs[-1].id if more else None,
    )
    return Listing(jobs, pagination)


@operations.add("GET", "/jobs/{id}", Job, query=JobScope)
async def read_job(call: Call, scope: JobScope) -> Exact:
    """Read a job: its payload and result, where each delivery stands, and every attempt."""
    async with call.services.database.transaction(mode=ONE_SNAPSHOT) as session:
        pipeline, job, bodies = await stored_job(session, call.id)
        deliveries = [delivery_of(row) for row in await session.fetch("list_deliveries", call.id, scope.subscriber_id)]
        attempts = await session.fetch("list_attempts", call.id, scope.subscriber_id)
        skipped = await session.fetch("list_skipped_subscribers", call.id, scope.subscriber_id, _MOST_SKIPPED)
    visible = await visible_job(call.services, pipeline, job, bodies)
    encoding, payload = await shown_json(call.services, visible.payload) if visible.payload else ("withheld", "null")
    if visible.result and visible.result is not visible.payload:
        _, result = await shown_json(call.services, visible.result)
    else:
        result = payload if visible.result else "null"
    if job.status == "pending":
        skipped = []
    stop = f"The actions stopped the job: {job.error or job.reason}" if bodies["stopped"] else None
    view = Job(
        **vars(job),
        content_type=bodies["content_type"],
        headers=visible.context["headers"],
        query=visible.context["query"],
        subscribers=deliveries,
        skipped=[skipped_of(row, stop) for row in skipped],
        skipped_count=skipped[0]["total"] if skipped else 0,
        deliveries=[_attempt(row, visible) for row in attempts],
        payload_encoding=encoding,
        payload_note=visible.note,
    )
    return Exact(view, {"payload": payload, "result": result})


@operations.add("GET", "/jobs/{id}/deliveries", Attempt, query=AttemptPage)
async def list_attempts(call: Call, page: AttemptPage) -> Listing:
    """List a job's attempts, oldest first."""
    async with call.services.database.transaction(mode=ONE_SNAPSHOT) as session:
        stored = await stored_job(session, call.id)
        rows = await session.fetch("list_attempts", call.id, None)
    visible = await visible_job(call.services, *stored)
    return Listing.of([_attempt(row, visible) for row in rows[page.offset : page.offset + page.limit]], page, len(rows))
