"""How many requests one subscriber may have in flight on this replica. The window widens while it answers."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from notifier.claims import Claim
from notifier.policy.outages import FailureStreak

MOST_IN_FLIGHT = 3000
_NEARLY_FULL = 2000
_MOST_UNPROVEN = 200
"""Requests to subscribers that have not answered yet. They may all hang, and then time out together."""
_FIRST_WINDOW = 32
_WIDEST_WINDOW = 256
_BYTES_PER_SLOT = 2**18


def weight(claim: Claim) -> int:
    """A request uses one slot, plus one for each 256 KiB of body, so that one subscriber cannot fill the memory."""
    return 1 + claim.body.size_bytes // _BYTES_PER_SLOT


@dataclass(slots=True)
class ConcurrencyWindow:
    """In its methods, `total` counts the whole replica's requests in flight, and `unproven` a part of those."""

    used_slots: int = 0
    extra_slots: int = 0
    """What the subscriber's answers have added to the first window."""
    max_concurrency: int | None = None
    waiting: deque[Claim] = field(default_factory=deque)
    streak: FailureStreak | None = None
    used_at: float = 0

    @property
    def is_unproven(self) -> bool:
        return not self.extra_slots and not self.streak

    def size(self, total: int, unproven: int) -> int:
        if total >= _NEARLY_FULL:
            return 1 + self.extra_slots // 8
        if self.streak:
            return self.extra_slots + (_FIRST_WINDOW // 4 if total < _MOST_UNPROVEN else 1)
        if self.extra_slots or unproven < _MOST_UNPROVEN:
            return max(_FIRST_WINDOW + self.extra_slots, self.max_concurrency or 0)
        return 1

    def free_slots(self, total: int, unproven: int) -> int:
        return min(self.size(total, unproven) - self.used_slots - len(self.waiting), MOST_IN_FLIGHT - total)

    def admits(self, slots: int, total: int, unproven: int) -> bool:
        """An empty window admits a request of any weight."""
        size = self.size(total, unproven)
        fits = self.used_slots + slots <= (size if slots == 1 else min(size, _WIDEST_WINDOW))
        return total < MOST_IN_FLIGHT and (fits or not self.used_slots)

    def adapt(self, *, is_available: bool) -> None:
        """Each answer adds a slot while at least half are in use. Each failure to answer halves the added ones."""
        if not is_available:
            self.extra_slots //= 2
        elif 2 * self.used_slots > self.extra_slots:
            self.extra_slots = min(self.extra_slots + 1, max(_WIDEST_WINDOW - _FIRST_WINDOW, self.max_concurrency or 0))
