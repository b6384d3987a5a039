"""What travels through the broker: ids, never payloads. A field that only a later release knows is ignored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec

from shared.broker.topology import JOBS, NOTIFICATIONS, delay_queue_for

Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
UnixTime = Annotated[float, msgspec.Meta(ge=0, le=2**33)]

_JOBS_PER_MESSAGE = 100


class JobsMessage(msgspec.Struct, rename="camel", gc=False):
    job_ids: list[Id]
    queued_at: UnixTime = 0
    """By the database's clock. It tells recovery how far the consumers have come."""


class Notification(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    job_id: Id
    subscriber_id: Id
    state_version: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = msgspec.field(name="ticket")
    """Its name in the message is that of the first release, whose messages may still wait in a queue."""
    queued_at: UnixTime = 0
    """As for jobs. A retry has none, since the time it reaches the queue is not known in advance."""
    due_at: UnixTime = 0


class Outgoing(NamedTuple):
    exchange: str
    routing_key: str
    body: bytes


_encode = msgspec.json.Encoder().encode


def to_splitters(job_ids: Sequence[str], queued_at: float) -> list[Outgoing]:
    groups = (job_ids[start : start + _JOBS_PER_MESSAGE] for start in range(0, len(job_ids), _JOBS_PER_MESSAGE))
    return [Outgoing(JOBS, JOBS, _encode(JobsMessage(list(group), queued_at))) for group in groups]


def to_notifiers(notification: Notification, wait_s: float = 0) -> Outgoing:
    """With a wait, by way of a retry queue."""
    return Outgoing("", delay_queue_for(wait_s) if wait_s > 0 else NOTIFICATIONS, _encode(notification))
