"""The leases under which deliveries are pulled, and when each subscriber last pulled."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sql
from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.delivering.deliveries import DeliveryRef

_ENOUGH_UP_S = 120


class LeasedDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    state_version: int
    attempts: int
    failures: int
    elements: bytes | None
    is_replayed: bool
    began_at: float
    lasted_s: float
    subscriber_version: int


async def lock_leases(session: Session, refs: Collection[DeliveryRef]) -> list[LeasedDelivery]:
    """Leaves out the leases that have been ended. The rows are locked in order, so that two calls cannot deadlock."""
    query = sql.query("lock_leases_if_unchanged", columns="lease_columns")
    return await queries.rows(session, LeasedDelivery, query, **queries.columns(DeliveryRef, sorted(set(refs))))


async def lock_expired_leases(session: Session, limit: int) -> list[LeasedDelivery]:
    query = sql.query("lock_expired_leases", columns="lease_columns")
    return await queries.rows(session, LeasedDelivery, query, limit=limit)


class ChangesSinceLease(NamedTuple):
    subscriber_version: int
    ended_job_ids: list[str]
    """Those whose leases have ended: by running out, a cancellation or an erasure."""


async def get_changes_since_lease(db: Executor, refs: Sequence[DeliveryRef]) -> ChangesSinceLease | None:
    """The deliveries are of one subscriber."""
    return await queries.first(
        db,
        ChangesSinceLease,
        "get_changes_since_lease",
        subscriber_id=refs[0].subscriber_id,
        job_ids=[ref.job_id for ref in refs],
        state_versions=[ref.state_version for ref in refs],
    )


async def note_pulls(db: Executor, subscriber_ids: Sequence[str]) -> list[str]:
    """Returns the ids that it had to leave out, because their rows are locked."""
    return await queries.values(db, "note_pulls", subscriber_ids=subscriber_ids)


class IdleSubscriber(NamedTuple):
    id: str
    pipeline_id: str


async def list_idle_subscribers(db: Executor, up_s: float) -> list[IdleSubscriber]:
    """Returns those whose `expiresAfterIdleSeconds` has passed. `up_s` is for how long pulls have been possible."""
    return await queries.rows(db, IdleSubscriber, "list_idle_subscribers", up_s=up_s, enough_up_s=_ENOUGH_UP_S)
