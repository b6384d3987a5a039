"""The running processes: their heartbeats, their progress, and the traffic that they count."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import sql
from shared.enums import RoleName
from shared.store import queries
from shared.store.database import Executor
from shared.store.security.encryption import Encryption


class ReplicaRow(NamedTuple):
    id: str
    role: RoleName
    host: str
    pid: int


class Progress(NamedTuple):
    """How far a notifier has come in each of its queues, by the Unix times at which messages were queued."""

    consumed_up_to: list[float]
    """The newest message that it has handled."""
    working_on: list[float | None]
    """The oldest message that it is handling."""

    @classmethod
    def of(cls, queues: int) -> Progress:
        return cls([0] * queues, [None] * queues)


async def record_heartbeat(
    db: Executor, replica: ReplicaRow, progress: Progress, traffic: Mapping[str, int]
) -> Encryption:
    counted = {"measures": list(traffic), "counts": list(traffic.values())}
    state = replica._asdict() | progress._asdict()
    return await queries.row(db, Encryption, "record_heartbeat", **state, **counted, key_ids=db.keyring.ids)


async def delete_replica(db: Executor, replica_id: str) -> None:
    await queries.execute(db, "delete_replica", id=replica_id)


async def list_replicas(db: Executor, timeout_s: float) -> list[ReplicaRow]:
    """Returns those that have sent a heartbeat within the timeout."""
    return await queries.rows(db, ReplicaRow, sql.query("list_replicas", live="live_replicas"), timeout_s=timeout_s)


class TrafficRow(NamedTuple):
    at: datetime
    measure: str
    total: int


async def sum_traffic(db: Executor, start: datetime, step_s: int) -> list[TrafficRow]:
    return await queries.rows(db, TrafficRow, "sum_traffic", start=start, step_s=step_s)
