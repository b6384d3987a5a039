"""Which of a subscriber's held deliveries go now. Times are Unix seconds by the database's clock."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from shared.delivery.policy.attempts import AttemptKind
from shared.delivery.policy.outages import probe_interval_s, untried_probe_interval_s
from shared.model.limits import RATE_LOOKAHEAD_S, SubscriberLimits
from shared.store.delivering.holds import Candidate
from shared.timing import Timing

_CANDIDATES_WHEN_DOWN = 20


class Release(NamedTuple):
    candidate: Candidate
    kind: AttemptKind
    start_at: float | None
    """When its request may start under a rate limit."""


def candidates_wanted(limits: SubscriberLimits, free_slots: int) -> int:
    """A subscriber that is down needs several candidates, so that there is a choice of probe."""
    count = limits.allowance(free_slots)
    return max(count, _CANDIDATES_WHEN_DOWN) if count and limits.down_since else count


def choose(
    limits: SubscriberLimits, candidates: Sequence[Candidate], free_slots: int, timing: Timing, jitter: float
) -> tuple[list[Release], SubscriberLimits]:
    """Returns the deliveries to send, and the limits with the times of the next probe and the next start."""
    count = limits.allowance(free_slots, candidates[0].sending) if candidates else 0
    chosen: list[tuple[Candidate, AttemptKind]]
    if limits.down_since is None:
        chosen = [(candidate, "released") for candidate in candidates[:count]]
    else:
        chosen = [(each, "last try") for each in dict.fromkeys(candidates) if each.is_expired][:count]
        if not chosen and count and (probe := _probe(limits, candidates)):
            chosen = [(probe, "probe")]
        if chosen:
            down_for_s = limits.now - limits.down_since
            limits = limits._replace(
                probe_at=limits.now + probe_interval_s(down_for_s, timing, jitter),
                untried_probe_at=limits.untried_probe_at and limits.now + untried_probe_interval_s(down_for_s, timing),
            )
    if not (rate := limits.rate_per_second) or not chosen:
        return [Release(candidate, kind, None) for candidate, kind in chosen], limits
    first_at = limits.first_start_at
    releases = [Release(candidate, kind, first_at + index / rate) for index, (candidate, kind) in enumerate(chosen)]
    return releases, limits._replace(next_start_at=first_at + len(chosen) / rate)


def _probe(limits: SubscriberLimits, candidates: Sequence[Candidate]) -> Candidate | None:
    """An untried delivery is preferred. The first candidate varies, so no bad delivery can keep a subscriber down."""
    probe = min(candidates, key=lambda candidate: candidate.is_tried)
    due_at = min(limits.probe_at or 0, inf if probe.is_tried else limits.untried_probe_at or inf)
    return probe if due_at <= limits.now else None


def next_check_s(limits: SubscriberLimits, released: int) -> float:
    """Returns for how long nothing more can be released, unless the settings change or a probe falls due."""
    if limits.disabled_or_deleted:
        return 0
    if limits.quiet_for_s:
        return limits.quiet_for_s
    if limits.down_since and not released:
        return inf
    return limits.first_start_at - limits.now - RATE_LOOKAHEAD_S / 2 if limits.rate_per_second else 0
