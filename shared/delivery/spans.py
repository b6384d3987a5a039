"""The span of an attempt, and the `traceparent` that tells the subscriber of it."""

from __future__ import annotations

from dataclasses import replace
from hashlib import blake2b
from typing import TYPE_CHECKING

from shared.delivery.bodies import OutgoingBody
from shared.delivery.claims import Claim
from shared.delivery.targets import Target
from shared.store.delivering.deliveries import AttemptRecord, DeliveryRef
from shared.tracing.traceparent import TRACEPARENT, Traceparent

if TYPE_CHECKING:
    from shared.tracing.tracer import Attributes, Tracer


def with_traceparent(claim: Claim, body: OutgoingBody) -> OutgoingBody:
    """Replaces a forwarded `traceparent`. One among the subscriber's own headers still overrules it."""
    if not body.traceparent:
        return body
    traceparent = Traceparent.of_stored(body.traceparent)._replace(span_id=_span_id(claim.ref))
    return replace(body, headers=body.headers | {TRACEPARENT: str(traceparent)})


def trace_attempt(tracer: Tracer, traceparent: str | None, target: Target, record: AttemptRecord) -> None:
    if not traceparent:
        return
    tracer.record(
        "attempt",
        traceparent,
        record.started_at,
        record.started_at + record.duration_ms / 1000,
        {
            **delivery_attributes(record.job_id, target),
            "fanpost.attempt": record.attempt,
            "fanpost.outcome": record.next_state,
            "fanpost.replay": record.is_replayed,
            "http.response.status_code": record.status_code,
        },
        has_failed=bool(record.error),
        kind="CLIENT" if target.url.scheme.startswith("http") else "PRODUCER",
        span_id=_span_id(record),
    )


def delivery_attributes(job_id: str, target: Target) -> Attributes:
    """Of the URL it has only the host, since the path and the query can be credentials."""
    return {
        "fanpost.job.id": job_id,
        "fanpost.pipeline.id": target.pipeline_id,
        "fanpost.subscriber.id": target.id,
        "fanpost.subscriber.name": target.settings.name,
        "fanpost.destination": target.url.scheme.removesuffix("s") or "pull",
        "server.address": target.url.raw_host,
    }


def _span_id(attempt: DeliveryRef | AttemptRecord) -> int:
    """Follows from the claim, because a pulled attempt is ended by any replica, which must arrive at the same id."""
    claim = f"{attempt.job_id} {attempt.subscriber_id} {attempt.state_version}"
    return int.from_bytes(blake2b(claim.encode(), digest_size=8).digest()) or 1
