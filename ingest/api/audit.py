"""/audit"""

from __future__ import annotations

import json

from ingest.access.caller import ADMIN
from ingest.api.endpoint import Endpoints, Read
from ingest.api.results import Listing, Pagination
from shared.bounds import MOST_IN_TOTAL
from shared.certificates import described
from shared.concurrency.tasks import map_off_loop
from shared.ids import created_at, id_range
from shared.model.audit import AuditEntry, AuditPage
from shared.store.history.selections import IdRange
from shared.store.security.audit import AuditRow, count_audit_entries, list_audit_entries

endpoints = Endpoints()


@endpoints.read("/audit", ADMIN, AuditEntry, query=AuditPage)
async def list_audit(call: Read, page: AuditPage) -> Listing:
    """List every change, bulk call and reveal of a secret that otherwise reads as `***`, newest first."""
    span = IdRange(*id_range(page.since, page.until)).before(page.cursor)
    async with call.db.snapshot() as session:
        rows = await list_audit_entries(session, page, span, page.limit + 1)
        total = await count_audit_entries(session, page, span, MOST_IN_TOTAL + 1)
    has_more = len(rows) > page.limit
    pagination = Pagination(
        limit=page.limit,
        offset=page.offset,
        total=total if total <= MOST_IN_TOTAL else None,
        has_more=has_more,
        next_cursor=rows[-2].id if has_more else None,
    )
    return Listing(await map_off_loop(_view, rows[: page.limit]), pagination)


def _view(row: AuditRow) -> AuditEntry:
    parsed = {"changes": json.loads(row.changes), "details": json.loads(row.details)}
    certificates = {
        path: {side: pem and described(pem) for side, pem in change.items()}
        for path, change in parsed["changes"].items()
        if path in ("tls.certificate", "tls.ca")
    }
    return AuditEntry(**row._asdict() | parsed, certificates=certificates, at=created_at(row.id))
