"""/jobs"""

from __future__ import annotations

import sql
from ingest.api.operation import Call, Exact, Listing, Operations, Pagination
from ingest.api.payloads import shown_json, visible_payload
from ingest.api.waits import delivery_of
from ingest.errors import not_found
from shared.body.reading import Body
from shared.body.values import parse
from shared.ids import created_at, id_range
from shared.model.job import Attempt, AttemptPage, Job, JobFilter, JobSummary
from shared.store.database import Session

operations = Operations()

ONE_SNAPSHOT = "isolation level repeatable read read only"
_MOST_COUNTED = 10_000


async def summaries(session: Session, ids: list[str]) -> list[JobSummary]:
    return [JobSummary(**row, created_at=created_at(row["id"])) for row in await session.fetch("summarize_jobs", ids)]


async def summary(session: Session, id_: str) -> JobSummary:
    if not (found := await summaries(session, [id_])):
        raise not_found("job")
    return found[0]


async def _attempts(session: Session, job_id: str) -> list[Attempt]:
    attempts = []
    for row in await session.fetch("list_attempts", job_id):
        fields = dict(row)
        response = fields.pop("response")
        attempts.append(
            Attempt(**fields, response_body=None if response is None else response.decode(errors="replace"))
        )
    return attempts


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


@operations.add("GET", "/jobs/{id}", Job)
async def read_job(call: Call) -> Exact:
    """Read a job: its payload and result, where each delivery stands, and every attempt."""
    async with call.services.database.transaction(mode=ONE_SNAPSHOT) as session:
        job = await summary(session, call.id)
        (bodies,) = await session.fetch("get_bodies", call.id)
        deliveries = [delivery_of(row) for row in await session.fetch("list_deliveries", call.id)]
        attempts = await _attempts(session, call.id)
    payload = await visible_payload(call.services, job, bodies)
    encoding, shown = await shown_json(call.services, payload) if payload else ("withheld", "null")
    if bodies["result"] is not None:
        _, result = await shown_json(call.services, Body(bodies["result"], bodies["result_type"]))
    else:
        result = "null" if job.status == "pending" or bodies["stopped"] else shown
    context = parse(bodies["context"])
    view = Job(
        **vars(job),
        content_type=bodies["content_type"],
        headers=context["headers"],
        query=context["query"],
        subscribers=deliveries,
        deliveries=attempts,
        payload_encoding=encoding,
    )
    return Exact(view, {"payload": shown, "result": result})


@operations.add("GET", "/jobs/{id}/deliveries", Attempt, query=AttemptPage)
async def list_attempts(call: Call, page: AttemptPage) -> Listing:
    """List a job's attempts, oldest first."""
    async with call.services.database.session() as session:
        await summary(session, call.id)
        return Listing.cut_from(await _attempts(session, call.id), page)
