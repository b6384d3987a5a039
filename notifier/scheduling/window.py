"""How many requests one subscriber may have in flight on this replica. The window widens while it answers."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from math import inf

from shared.delivery.claims import Claim
from shared.delivery.policy.outages import ObservedHealth

MOST_IN_FLIGHT = 3000
_NEARLY_FULL = 2000
_MOST_UNPROVEN = 200
"""Requests to subscribers that have not answered yet. They may all hang, and then time out together."""
_FIRST_WINDOW = 32
_WIDEST_WINDOW = 256
_SLOW_REQUESTS_PER_S = 350
_WIDEST_SLOW_WINDOW = 1750
"""A subscriber that answers slowly gets as many slots as it needs for that rate, up to this."""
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
    health: ObservedHealth = field(default_factory=ObservedHealth)
    quiet_until: float = -inf
    """Covers the moment until the subscriber's request for quiet has been stored."""
    used_at: float = 0

    @property
    def is_unproven(self) -> bool:
        return not self.extra_slots and not self.health.streak

    def size(self, total: int, unproven: int) -> int:
        if total >= _NEARLY_FULL:
            return 1 + self.extra_slots // 8
        if self.health.streak:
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

    def adapt(self, *, is_available: bool, duration_s: float = 0) -> None:
        """Each answer adds a slot, and one more for each second that it took, while at least half are in use.

        Each failure to answer halves the added slots.
        """
        if not is_available:
            self.extra_slots //= 2
        elif 2 * self.used_slots > self.extra_slots:
            widest = max(_WIDEST_WINDOW, min(int(duration_s * _SLOW_REQUESTS_PER_S), _WIDEST_SLOW_WINDOW))
            most = max(widest - _FIRST_WINDOW, self.max_concurrency or 0, self.extra_slots - 1)
            self.extra_slots = min(self.extra_slots + 1 + int(duration_s), most)
