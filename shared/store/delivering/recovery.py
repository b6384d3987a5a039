"""Work whose message the broker has lost, or whose replica has died."""

from __future__ import annotations

from typing import NamedTuple

import sql
from shared.store import queries
from shared.store.database import Executor

MOST_RESCUES = 10
"""A job or delivery fails once this many replicas have died with it, since it may be what kills them."""


class QueueState(NamedTuple):
    """Times are Unix seconds by the database's clock."""

    queue: int
    now: float
    oldest_due_at: float | None
    """Of the deliveries whose messages should be in the queue, or on their way to it."""
    pipeline_id: str | None
    """Of the newest such delivery."""
    consumed_up_to: float
    """When the newest message that a live notifier has handled was queued, or 0."""
    working_on: float | None
    """When the oldest message that a live notifier is handling was queued."""


async def get_queue_states(db: Executor, queues: int, timeout_s: float) -> list[QueueState]:
    query = sql.query("get_queue_states", live="live_replicas")
    return await queries.rows(db, QueueState, query, queues=queues, timeout_s=timeout_s)


class RequeuedDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    state_version: int
    queue: int
    queued_at: float


async def requeue_deliveries(db: Executor, queue: int, before: float, limit: int) -> list[RequeuedDelivery]:
    """Marks deliveries that were due before the time as queued now. The caller publishes them."""
    name = "requeue_deliveries_if_overdue"
    return await queries.rows(db, RequeuedDelivery, name, queue=queue, before=before, limit=limit)


async def rescue_claims_of_dead_replicas(db: Executor, timeout_s: float) -> int:
    """Frees their jobs and holds their deliveries. Returns how many there were of both."""
    query = sql.query("rescue_claims_of_dead_replicas", live="live_replicas")
    return int(await queries.value(db, query, timeout_s=timeout_s))


async def end_abandoned_transactions(db: Executor, timeout_s: float) -> list[str]:
    """Frees the locks of replicas that froze or vanished in a transaction. Returns the names of their connections."""
    return await queries.values(db, "end_abandoned_transactions", timeout_s=timeout_s)
