"""GET /jobs"""

from __future__ import annotations

from contextlib import nullcontext

from ingest.access.caller import OPERATOR, VIEWER
from ingest.api.endpoint import Endpoints, Read
from ingest.api.jobs.delivery_views import delivery_views
from ingest.api.results import Listing, Pagination
from ingest.errors import invalid_field
from shared.bounds import MOST_IN_TOTAL
from shared.ids import id_range
from shared.jobs.search import Found, Search
from shared.jobs.summaries import summaries
from shared.model.filters import JobPage
from shared.model.job import ListedJob
from shared.runtime.traffic import ACCEPTED
from shared.store.history.selections import IdRange
from shared.store.timeouts import TRANSACTION_TIMEOUT_S

endpoints = Endpoints()

_BUSY_FROM_WEBHOOKS = 10
_REST_PER_WORK = 3
"""While this replica accepts that many webhooks between two heartbeats, a search leaves them most of the time."""


@endpoints.read("/jobs", VIEWER, ListedJob, query=JobPage, fields_need={"q": OPERATOR})
async def list_jobs(call: Read, page: JobPage) -> Listing:
    """List or search jobs, newest first."""
    period = IdRange(*id_range(page.since, page.until))
    span = period.before(page.cursor)
    # A search masks what it finds in the sandbox, between two statements.
    snapshot = call.db.snapshot(TRANSACTION_TIMEOUT_S, may_idle=True) if page.q else call.db.snapshot()
    async with call.services.searches if page.q else nullcontext(), snapshot as session:
        search = await Search.of(session, call.services.sandbox, page.selection(page.status), period)
        if page.q:
            is_busy = call.services.replica.recent_traffic[ACCEPTED] >= _BUSY_FROM_WEBHOOKS
            found = await _search(search, span, page, _REST_PER_WORK if is_busy else 0)
        else:
            found = await search.find(span, page.limit, offset=page.offset)
        total: int | None = page.offset + len(found.ids)
        if found.rest or (page.offset and not found.ids):
            count, is_all = (0, False) if page.q else await search.count(span, MOST_IN_TOTAL)
            total = count if is_all else None
        jobs = await summaries(session, found.ids)
        deliveries = await delivery_views(session, found.ids, page.subscriber_id) if page.subscriber_id else {}
    pagination = Pagination(
        limit=page.limit,
        offset=page.offset,
        total=total,
        has_more=bool(found.rest),
        next_cursor=found.rest and found.rest.before_id,
    )
    listed = [ListedJob(**vars(job), delivery=next(iter(deliveries.get(job.id, ())), None)) for job in jobs]
    return Listing(listed, pagination)


async def _search(search: Search, span: IdRange, page: JobPage, rest_per_work: float) -> Found:
    """The few jobs that were found by an id stand on the first page, even if the search has not come to them yet."""
    early_ids = search.found_by_id if len(search.found_by_id) < page.limit and not page.offset else []
    limit = page.offset + page.limit - (0 if page.cursor else len(early_ids))
    found = await search.find(span, limit, rest_per_work=rest_per_work)
    ids = sorted(set(found.ids).difference(early_ids) if page.cursor else {*found.ids, *early_ids}, reverse=True)
    if found.rest and len(ids) < page.offset:
        raise invalid_field("offset", "lies beyond what one call searches; page with `cursor`")
    return Found(ids[page.offset :], found.rest)
