"""When a subscriber counts as down. Each replica judges by its own attempts, so a healthy one needs no coordination."""

from __future__ import annotations

from math import inf
from typing import Literal, NamedTuple

from shared.delivery.policy.attempts import AttemptKind, AttemptResult
from shared.timing import Timing

HealthChange = Literal["down", "still down", "up", "disabled"]

_FAILURES_IN_A_BURST = 50
_FAILURES_OVER_TIME = 10
_FAILURES_IF_SELECTIVE = 200
"""For the answers of a subscriber that has lately taken some webhooks and failed on others."""
_SELECTIVE_FOR_S = 60
_HANG_S = 3
"""An attempt counts as one more failure for each time that it hung this long."""
_MOST_FAILURES_PER_ATTEMPT = 5
_MOST_PROBE_JITTER = 0.3


class FailureStreak(NamedTuple):
    """Consecutive attempts that found the subscriber unavailable."""

    began_at: float
    length: int = 0
    marked_down: bool = False


class ObservedHealth(NamedTuple):
    """What one replica has seen of a subscriber."""

    streak: FailureStreak | None = None
    selective_until: float = -inf


def judge_health(
    health: ObservedHealth,
    result: AttemptResult,
    kind: AttemptKind,
    now: float,
    timing: Timing,
    *,
    is_untried: bool = True,
) -> tuple[ObservedHealth, HealthChange | None]:
    """Returns what is known after this attempt, and how the subscriber's stored health is to be changed.

    An answer to a delivery that has failed before is no evidence, since that delivery may be at fault.
    """
    streak, known_down = health.streak, kind in ("probe", "last try")
    if result.kind == "gone":
        return ObservedHealth(), "disabled"
    if result.kind != "unavailable":
        if not (streak or known_down):
            return health, None
        was_down = known_down or (streak and streak.marked_down)
        return ObservedHealth(None, now + _SELECTIVE_FOR_S), "up" if was_down else None
    if known_down:
        return health, "still down"
    if result.was_answered and not is_untried:
        return health, None
    duration_s = result.duration_ms / 1000
    streak = streak or FailureStreak(began_at=now - duration_s)
    length = streak.length + min(1 + int(duration_s / _HANG_S), _MOST_FAILURES_PER_ATTEMPT)
    if result.was_answered and now < health.selective_until:
        enough = _FAILURES_IF_SELECTIVE
    else:
        enough = _FAILURES_OVER_TIME if now - streak.began_at >= timing.shortest_outage_s else _FAILURES_IN_A_BURST
    if length < enough:
        return health._replace(streak=streak._replace(length=length)), None
    return health._replace(streak=FailureStreak(began_at=now, marked_down=True)), "down"


def untried_probe_interval_s(down_for_s: float, timing: Timing) -> float:
    return min(max(down_for_s / 10, timing.shortest_untried_probe_interval_s), timing.longest_untried_probe_interval_s)


def probe_interval_s(down_for_s: float, timing: Timing, jitter: float) -> float:
    """`jitter`, from -1 to 1, keeps subscribers that went down together from being probed in the same instant."""
    interval_s = min(max(down_for_s, timing.shortest_probe_interval_s), timing.longest_probe_interval_s)
    return interval_s * (1 + jitter * _MOST_PROBE_JITTER)
