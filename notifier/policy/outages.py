"""When a subscriber counts as down. Each replica judges by its own attempts, so a healthy one needs no coordination."""

from __future__ import annotations

import random
from typing import Literal, NamedTuple

from notifier.policy.attempts import AttemptKind, Result
from shared.timing import Timing

HealthChange = Literal["down", "up", "disabled"]

_FAILURES_IN_A_BURST = 50
_FAILURES_OVER_TIME = 10
_HANG_S = 3
"""An attempt counts as one more failure for each time that it hung this long."""
_MOST_FAILURES_PER_ATTEMPT = 5


class FailureStreak(NamedTuple):
    """Consecutive attempts that found the subscriber unavailable."""

    began_at: float
    length: int = 0
    marked_down: bool = False


def judge_health(
    streak: FailureStreak | None, result: Result, kind: AttemptKind, now: float, timing: Timing
) -> tuple[FailureStreak | None, HealthChange | None]:
    """Returns the streak after this attempt, and how the subscriber's health is to be changed."""
    known_down = kind in ("probe", "last try")
    if result.kind == "gone":
        return None, "disabled"
    if result.kind != "unavailable":
        return None, "up" if known_down or (streak and streak.marked_down) else None
    if known_down:
        return streak, None
    duration_s = result.duration_ms / 1000
    streak = streak or FailureStreak(began_at=now - duration_s)
    length = streak.length + min(1 + int(duration_s / _HANG_S), _MOST_FAILURES_PER_ATTEMPT)
    if length < (_FAILURES_OVER_TIME if now - streak.began_at >= timing.shortest_outage_s else _FAILURES_IN_A_BURST):
        return streak._replace(length=length), None
    return FailureStreak(began_at=now, marked_down=True), "down"


def probe_interval_s(down_for_s: float, timing: Timing) -> float:
    """The jitter keeps subscribers that went down together from being probed in the same instant."""
    interval_s = min(max(down_for_s, timing.shortest_probe_interval_s), timing.longest_probe_interval_s)
    return interval_s * random.uniform(0.7, 1.3)
