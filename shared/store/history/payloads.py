"""The bodies of jobs: the payload as it was received, less masked values, and the result of the actions."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import sql
from shared.actions.process import Webhook
from shared.body.reading import Body
from shared.store import queries
from shared.store.database import Executor


class StoredBodies(NamedTuple):
    job_id: str
    pipeline_id: str
    content_type: str | None
    body: bytes
    context: str
    pipeline_version: int
    """The pipeline's version when the job was accepted."""
    split_version: int | None
    """The version whose actions ran, if they were others by then."""
    withheld: bool
    result_content_type: str | None
    result_body: bytes | None
    is_stopped: bool
    """Whether an action ended the job."""
    is_dropped: bool = False
    """Whether the pipeline's `bodyRetentionDays` has removed them. The body and the context are then empty."""
    hides_event_type: bool = False

    @property
    def size_bytes(self) -> int:
        return len(self.body) + len(self.result_body or b"")

    @property
    def webhook(self) -> Webhook:
        return Webhook(self.job_id, Body(self.body, self.content_type), self.context, self.hides_event_type)

    @property
    def result(self) -> Body | None:
        """None if there is no result, or if the payload itself goes out."""
        return None if self.result_body is None else Body(self.result_body, self.result_content_type)

    def with_bodies(self, payload: Body, result: Body | None) -> StoredBodies:
        result_body, result_content_type = result or (None, None)
        return self._replace(
            body=payload.data,
            content_type=payload.content_type,
            result_body=result_body,
            result_content_type=result_content_type,
        )


async def list_stored_bodies(db: Executor, job_ids: Collection[str], size_bytes: int) -> list[StoredBodies]:
    """`size_bytes` is the jobs' size, which the deadline allows for twice. Expired jobs are left out."""
    return await queries.rows(db.allowing_for(2 * size_bytes), StoredBodies, "get_stored_bodies", job_ids=list(job_ids))


async def get_stored_bodies(db: Executor, job_id: str, size_bytes: int) -> StoredBodies | None:
    return next(iter(await list_stored_bodies(db, [job_id], size_bytes)), None)


class OutgoingRow(NamedTuple):
    job_id: str
    content_type: str | None
    forwarded_headers: str | None
    """JSON."""
    pipeline_version: int
    split_version: int | None
    size_bytes: int
    data: bytes | None
    traceparent: str | None


async def load_outgoing_bodies(db: Executor, job_ids: Collection[str], most_bytes: int) -> list[OutgoingRow]:
    """A body that is larger than `most_bytes` comes without its data. Erased and dropped ones are left out."""
    return await queries.rows(
        db.allowing_for(most_bytes),
        OutgoingRow,
        sql.query("load_outgoing_bodies", bodies="outgoing_bodies"),
        job_ids=list(job_ids),
        most_bytes=most_bytes,
    )


async def get_traceparents(db: Executor, job_ids: Collection[str]) -> dict[str, str]:
    """Jobs that were accepted without tracing are left out."""
    return await queries.by_id(db, "traceparent", "get_traceparents", job_ids=list(job_ids))


async def is_alert_job(db: Executor, job_id: str) -> bool:
    return bool(await queries.value(db, "is_alert_job", job_id=job_id))
