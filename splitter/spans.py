"""The spans of a pipeline's actions and of a subscriber's own. Each ends now, once its outcome is committed."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from shared.actions.process import Outcome
from shared.delivery.spans import delivery_attributes
from shared.delivery.targets import Target
from shared.store.delivering.preparing import PreparedDelivery
from shared.store.receiving.pending_jobs import PendingJob

if TYPE_CHECKING:
    from shared.tracing.tracer import Tracer


def trace_split(tracer: Tracer, job: PendingJob, outcome: Outcome, started_at: float) -> None:
    if job.traceparent:
        status = outcome.stop.status if outcome.stop else "passed"
        attributes: dict[str, str | int] = {
            "fanpost.job.id": job.id,
            "fanpost.pipeline.id": job.pipeline_id,
            "fanpost.outcome": status,
            "fanpost.deliveries": len(outcome.recipients),
        }
        tracer.record("split", job.traceparent, started_at, time.time(), attributes, has_failed=status == "failed")


def trace_prepared(
    tracer: Tracer, traceparent: str | None, target: Target | None, delivery: PreparedDelivery, started_at: float
) -> None:
    """A deleted subscriber has no target."""
    if traceparent and target:
        status = "passed" if delivery.next_state in ("queued", "held") else delivery.next_state
        attributes = {**delivery_attributes(delivery.job_id, target), "fanpost.outcome": status}
        tracer.record("prepare", traceparent, started_at, time.time(), attributes, has_failed=status == "failed")
