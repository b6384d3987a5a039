"""What becomes of a delivery after an attempt."""

from __future__ import annotations

from math import inf
from typing import Literal

from msgspec import Struct

from shared.delivery.policy.attempts import AttemptKind, AttemptResult
from shared.model.subscriber import RetrySchedule

_MOST_JITTER = 0.2


class NextState(Struct, frozen=True):
    state: Literal["succeeded", "failed", "retrying", "held"]
    failures: int
    """The attempts that count against maxAttempts."""
    delay_s: float = 0


def next_state(
    result: AttemptResult,
    schedule: RetrySchedule,
    failures: int,
    kind: AttemptKind,
    *,
    jitter: float,
    longest_backoff_s: float = inf,
) -> NextState:
    """`jitter` is a random number from -1 to 1.

    `longest_backoff_s` shortens the schedule's delay, but not a delay that the subscriber asked for.
    """
    if result.kind == "delivered":
        return NextState("succeeded", failures)
    asked_s = min(result.retry_after_s, schedule.max_delay_seconds)
    if kind == "probe" and result.kind == "unavailable":  # The outage was known, so the delivery is not to blame.
        return NextState("retrying" if asked_s else "held", failures, asked_s)
    failures += 1
    if result.kind == "gone" or kind == "last try" or failures >= schedule.max_attempts:
        return NextState("failed", failures)
    backoff_s = schedule.delay_s(failures) * (1 + jitter * _MOST_JITTER)
    return NextState("retrying", failures, max(min(backoff_s, schedule.max_delay_seconds, longest_backoff_s), asked_s))


def quiet_asked_s(result: AttemptResult, schedule: RetrySchedule) -> float:
    """Returns for how long the subscriber is to get no request at all."""
    return min(result.retry_after_s, schedule.max_delay_seconds) if result.is_overloaded else 0
