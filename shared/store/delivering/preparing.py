"""Deliveries whose subscribers' own actions have yet to run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import sql
from shared.actions.endings import EACH_HAS_ITS_REASON
from shared.store import queries
from shared.store.bulk.replays import lock_jobs
from shared.store.database import Database, Executor
from shared.store.delivering.deliveries import DeliveryRef


class PreparingGroup(NamedTuple):
    """A pipeline's deliveries whose actions are quick or, with a key, those of one list of actions that is not."""

    pipeline_id: str
    sandbox_key: int = 0

    @property
    def needs_sandbox(self) -> bool:
        return bool(self.sandbox_key)


async def find_preparing_groups(db: Executor, replica_id: str) -> list[PreparingGroup]:
    """Returns the groups that have a delivery which no other splitter has claimed."""
    return await queries.rows(db, PreparingGroup, "find_preparing_groups", replica_id=replica_id)


class PreparingDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    state_version: int
    elements: bytes | None
    is_replayed: bool
    rescues: int
    subscriber_version: int
    size_bytes: int
    """Of the job's payload."""

    @property
    def ref(self) -> DeliveryRef:
        return DeliveryRef(self.job_id, self.subscriber_id, self.state_version)


async def claim_oldest(
    db: Executor, group: PreparingGroup, limit: int, replica_id: str, except_job_ids: Collection[str]
) -> list[PreparingDelivery]:
    """Claims the oldest `limit` deliveries, and the others of their jobs."""
    claimer = {"replica_id": replica_id, "except_ids": list(except_job_ids)}
    return await queries.rows(
        db, PreparingDelivery, "claim_oldest_preparing", **group._asdict(), **claimer, limit=limit
    )


async def leave_to_sandbox(db: Executor, keys: dict[DeliveryRef, int]) -> None:
    columns = queries.columns(DeliveryRef, list(keys))
    await queries.execute(db, "leave_preparing_to_sandbox", **columns, sandbox_keys=list(keys.values()))


async def count_rescue(db: Executor, refs: Sequence[DeliveryRef]) -> None:
    await queries.execute(db, "count_preparing_rescue", **queries.columns(DeliveryRef, refs))


async def free_claims(db: Executor, replica_id: str) -> None:
    await queries.execute(db, "free_preparing", replica_id=replica_id)


class PreparedDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    state_version: int
    next_state: Literal["queued", "held", "failed", "filtered", "cancelled"]
    queue: int = 0
    cause: str | None = None
    actions_version: int | None = None
    input_hash: str | None = None
    body_hash: str | None = None


class NewBody(NamedTuple):
    job_id: str
    hash: str
    content_type: str | None
    body: bytes


class Finished(NamedTuple):
    job_id: str
    subscriber_id: str
    queued_at: float


async def finish(
    database: Database, deliveries: Sequence[PreparedDelivery], bodies: Sequence[NewBody]
) -> list[Finished]:
    """Returns the deliveries that were still preparing. Nothing is stored for the others."""
    query = sql.query("finish_preparing_if_unchanged", failed="failed_unless_temporary")
    columns = queries.columns(PreparedDelivery, deliveries) | queries.columns(NewBody, bodies, "new_")
    database = database.allowing_for(sum(len(each.body) for each in bodies))
    if not (filtered_ids := list({each.job_id for each in deliveries if each.next_state == "filtered"})):
        return await queries.rows(database, Finished, query, **columns)
    async with database.transaction() as session:
        await lock_jobs(session, filtered_ids)
        finished = await queries.rows(session, Finished, query, **columns)
        await queries.execute(session, "end_filtered_jobs", job_ids=filtered_ids, cause=EACH_HAS_ITS_REASON)
    return finished
