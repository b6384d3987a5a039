"""Open deliveries, and the changes of their states."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import sql
from shared.store import queries
from shared.store.database import Executor
from shared.store.history.payloads import OutgoingRow


class DeliveryRef(NamedTuple):
    """A delivery in one of its states. A change of state applies only to that state, and raises the version."""

    job_id: str
    subscriber_id: str
    state_version: int


class ClaimRow(NamedTuple):
    job_id: str
    subscriber_id: str
    state_version: int
    held_pipeline_id: str | None
    """Set if the delivery was held instead."""
    subscriber_version: int
    attempts: int
    is_tried: bool
    failures: int
    rescues: int
    elements: bytes | None
    is_replayed: bool
    body: tuple[Any, ...] | None

    @property
    def is_claimed(self) -> bool:
        return not self.held_pipeline_id

    @property
    def outgoing(self) -> OutgoingRow:
        """For a row that has a `body`."""
        return OutgoingRow._make(self.body or ())


async def claim_deliveries(
    db: Executor,
    refs: Sequence[DeliveryRef],
    replica_id: str | None,
    *,
    lease_s: float | None = None,
    are_released: bool = False,
    overflowing_ids: Collection[str] = (),
    bodies_of: Collection[str] = (),
    most_body_bytes: int = 0,
) -> list[ClaimRow]:
    """Returns a row for each delivery that was still in the given state. It takes a replica or a lease.

    For each job in `bodies_of`, one of its deliveries brings the body if it is claimed. That saves a round trip.
    """
    index_by_job = {ref.job_id: index for index, ref in enumerate(refs) if ref.job_id in bodies_of}
    return await queries.rows(
        db,
        ClaimRow,
        sql.query("claim_deliveries_if_unchanged", bodies="outgoing_bodies"),
        **queries.columns(DeliveryRef, refs),
        wants_body=[index_by_job.get(ref.job_id) == index for index, ref in enumerate(refs)],
        most_bytes=most_body_bytes,
        replica_id=replica_id,
        lease_s=lease_s,
        are_released=are_released,
        overflowing_ids=list(overflowing_ids),
    )


class AttemptRecord(NamedTuple):
    job_id: str
    subscriber_id: str
    state_version: int
    attempt: int
    next_state: Literal["succeeded", "failed", "cancelled", "retrying", "held"]
    failures: int
    """The attempts that count against maxAttempts, this one included."""
    delay_s: float
    started_at: float
    duration_ms: int
    status_code: int | None
    error: str | None
    response: bytes | None
    url: str
    elements: bytes | None
    is_replayed: bool = False
    pipeline_id: str = ""
    """For the metrics. It is not stored."""


async def record_attempts(db: Executor, records: Sequence[AttemptRecord]) -> None:
    await queries.execute(db, "record_attempts", **queries.columns(AttemptRecord, records))


async def hold_deliveries(db: Executor, refs: Sequence[DeliveryRef]) -> None:
    await queries.execute(db, "hold_deliveries_if_unchanged", **queries.columns(DeliveryRef, refs))


async def list_claims(db: Executor, replica_id: str) -> list[DeliveryRef]:
    return await queries.rows(db, DeliveryRef, "list_claims", replica_id=replica_id)
