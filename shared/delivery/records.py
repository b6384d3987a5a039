"""Turns an attempt's result into the row that logs it."""

from __future__ import annotations

from shared.delivery.bodies import NotSendable
from shared.delivery.claims import Claim
from shared.delivery.policy.attempts import AttemptResult
from shared.delivery.policy.retries import NextState
from shared.delivery.targets import Target
from shared.store.delivering.deliveries import AttemptRecord, DeliveryRef
from shared.store.delivering.leases import LeasedDelivery


def attempt_record(
    ref: DeliveryRef, delivery: Claim | LeasedDelivery, target: Target, result: AttemptResult, following: NextState
) -> AttemptRecord:
    """A temporary subscriber, such as a developer's laptop, does not fail a job: its delivery is cancelled instead."""
    is_called_off = following.state == "failed" and target.settings.expires_after_idle_seconds
    return AttemptRecord(
        job_id=ref.job_id,
        subscriber_id=ref.subscriber_id,
        state_version=ref.state_version,
        attempt=delivery.attempts + 1,
        next_state="cancelled" if is_called_off else following.state,
        failures=following.failures,
        delay_s=following.delay_s,
        started_at=result.started_at,
        duration_ms=result.duration_ms,
        status_code=result.status_code,
        error=result.error,
        response=result.response,
        url=target.display_url,
        elements=delivery.elements,
        is_replayed=delivery.is_replayed,
        pipeline_id=target.pipeline_id,
    )


def unsent_record(claim: Claim, cause: NotSendable, now: float) -> AttemptRecord:
    return attempt_record(claim.ref, claim, claim.target, cause.result(now), NextState("failed", claim.failures))
