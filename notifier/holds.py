"""Which of a subscriber's held deliveries may go now. Times are Unix seconds by the database's clock."""

from __future__ import annotations

from collections.abc import Sequence
from math import floor, inf
from typing import NamedTuple

from notifier.claims import Purpose
from notifier.health import probe_interval_s

_LOOKAHEAD_S = 0.1
"""How far ahead slots under a rate limit are handed out."""
_LEAD_S = 0.01
"""Time to commit and load, so that the first slot is not over before its request can leave."""
_CANDIDATES_WHEN_DOWN = 20


class Gate(NamedTuple):
    subscriber_id: str
    paused: bool
    closed: bool
    """Disabled or deleted."""
    max_concurrency: int | None
    rate_per_second: float | None
    schedule_s: float
    down_since: float | None
    probe_at: float | None
    next_slot_at: float | None
    now: float

    @property
    def first_slot_at(self) -> float:
        return max(self.now + _LEAD_S, self.next_slot_at or 0)


class Candidate(NamedTuple):
    job_id: str
    ticket: int
    attempts: int
    order_key: int | None
    replayed: bool
    created_at: float
    first_tried_at: float | None
    sending: int
    """How many of the subscriber's deliveries are in flight on all replicas, if it has a limit on that."""
    blocked: bool = False
    """Not a candidate, but the place where a long search stopped."""


class Release(NamedTuple):
    candidate: Candidate
    purpose: Purpose
    slot_at: float | None


def allowance(gate: Gate, room: int) -> int:
    """How many could go, before those in flight are counted. `room` is what this replica can take."""
    if gate.paused or gate.closed:
        return 0
    if gate.rate_per_second:
        room = min(room, floor((gate.now + _LOOKAHEAD_S - gate.first_slot_at) * gate.rate_per_second) + 1)
    return max(0, min(room, gate.max_concurrency or room))


def candidates_wanted(gate: Gate, room: int) -> int:
    count = allowance(gate, room)
    return max(count, _CANDIDATES_WHEN_DOWN) if count and gate.down_since else count


def choose(gate: Gate, candidates: Sequence[Candidate], room: int) -> tuple[list[Release], Gate]:
    """Also answers the gate as it stands afterwards."""
    count = allowance(gate, room)
    if gate.max_concurrency and candidates:
        count = max(0, min(count, gate.max_concurrency - candidates[0].sending))
    chosen: list[tuple[Candidate, Purpose]]
    if gate.down_since is None:
        chosen = [(candidate, "released") for candidate in candidates[:count]]
    else:
        chosen = [(each, "last try") for each in dict.fromkeys(candidates) if _has_expired(gate, each)][:count]
        if not chosen and candidates and count and (gate.probe_at or 0) <= gate.now:
            # The least tried, so that one delivery that the subscriber chokes on cannot keep it down.
            chosen = [(min(candidates, key=lambda candidate: candidate.attempts), "probe")]
        if chosen:
            gate = gate._replace(probe_at=gate.now + probe_interval_s(gate.now - gate.down_since))
    if not (rate := gate.rate_per_second) or not chosen:
        return [Release(*each, None) for each in chosen], gate
    releases = [Release(*each, gate.first_slot_at + index / rate) for index, each in enumerate(chosen)]
    return releases, gate._replace(next_slot_at=gate.first_slot_at + len(chosen) / rate)


def quiet_s(gate: Gate, released: int) -> float:
    """For how long another look is pointless, unless the gate changes or a probe falls due."""
    if gate.down_since and not released and not gate.closed:
        return inf
    return gate.first_slot_at - gate.now - _LOOKAHEAD_S / 2 if gate.rate_per_second else 0


def _has_expired(gate: Gate, candidate: Candidate) -> bool:
    """Whether its retry schedule would have ended. One that was never tried began it no sooner than the outage."""
    return (candidate.first_tried_at or max(candidate.created_at, gate.down_since or 0)) + gate.schedule_s <= gate.now
