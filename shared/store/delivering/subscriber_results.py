"""What subscribers' own actions have made of jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shared.body.reading import Body
from shared.store import queries
from shared.store.database import Executor
from shared.store.delivering.deliveries import DeliveryRef


class ResultRow(NamedTuple):
    job_id: str
    subscriber_id: str
    actions_version: int | None
    input_hash: str | None
    """This field and the one before are None if no actions ran."""
    body_hash: str | None
    content_type: str | None
    size_bytes: int | None
    """This field and the two before are None unless the actions changed the body."""
    data: bytes | None


async def load_subscriber_results(db: Executor, refs: Sequence[DeliveryRef], most_bytes: int) -> list[ResultRow]:
    columns = queries.columns(DeliveryRef, refs)
    return await queries.rows(db, ResultRow, "load_subscriber_results", **columns, most_bytes=most_bytes)


async def get_subscriber_body(db: Executor, job_id: str, hash_: str, size_bytes: int) -> Body | None:
    found = await queries.rows(db.allowing_for(size_bytes), Body, "get_subscriber_body", job_id=job_id, hash=hash_)
    return next(iter(found), None)


class ResultGroup(NamedTuple):
    subscriber_ids: list[str]
    action_history: str
    actions_version: int | None
    input_hash: str | None
    body_hash: str | None
    elements: bytes | None
    size_bytes: int


async def list_result_groups(
    db: Executor, job_id: str, pipeline_id: str, subscriber_id: str | None, limit: int
) -> list[ResultGroup]:
    job = {"job_id": job_id, "pipeline_id": pipeline_id}
    return await queries.rows(db, ResultGroup, "list_result_groups", **job, subscriber_id=subscriber_id, limit=limit)


async def delete_subscriber_results(db: Executor, job_ids: Sequence[str]) -> None:
    await queries.execute(db, "delete_subscriber_results", job_ids=job_ids)
