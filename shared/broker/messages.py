"""The formats of the broker's messages. They carry ids and never payloads, and unknown fields are ignored."""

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
    """When the message was queued, by the database's clock. Recovery uses it to tell how far consumers have come."""


class Notification(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    job_id: Id
    subscriber_id: Id
    state_version: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = msgspec.field(name="ticket")
    """Messages call this field `ticket`, because those that the first release queued must still be read."""
    queued_at: UnixTime = 0
    """As in JobsMessage. It is 0 for a retry, since the time at which a retry reaches the queue is not known."""
    due_at: UnixTime = 0


class OutgoingMessage(NamedTuple):
    exchange: str
    routing_key: str
    body: bytes


_encode = msgspec.json.Encoder().encode


def to_splitters(job_ids: Sequence[str], queued_at: float) -> list[OutgoingMessage]:
    groups = (job_ids[start : start + _JOBS_PER_MESSAGE] for start in range(0, len(job_ids), _JOBS_PER_MESSAGE))
    return [OutgoingMessage(JOBS, JOBS, _encode(JobsMessage(list(group), queued_at))) for group in groups]


def to_notifiers(notification: Notification, wait_s: float = 0) -> OutgoingMessage:
    """Returns a message for the `notifications` queue or, if `wait_s` is positive, for a delay queue."""
    return OutgoingMessage("", delay_queue_for(wait_s) if wait_s > 0 else NOTIFICATIONS, _encode(notification))
