"""How much of one replica each subscriber may use. A subscriber earns room by answering."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from notifier.claims import Claim
from notifier.health import Run

MOST_IN_FLIGHT = 3000
_NEARLY_FULL = 2000
_MOST_ON_TRUST = 200
"""Requests to subscribers that have not answered yet. They may all hang, and then time out together."""
_FIRST_WINDOW = 32
_WIDEST_WINDOW = 256
_BYTES_PER_PLACE = 2**18


def places(claim: Claim) -> int:
    """A large body takes several, so that one subscriber cannot fill the memory."""
    return 1 + claim.parcel.size_bytes // _BYTES_PER_PLACE


@dataclass(slots=True)
class Lane:
    in_flight: int = 0
    """In places."""
    earned: int = 0
    max_concurrency: int | None = None
    waiting: deque[Claim] = field(default_factory=deque)
    run: Run | None = None
    used_at: float = 0

    @property
    def is_on_trust(self) -> bool:
        return not self.earned and not self.run

    def window(self, total: int, on_trust: int) -> int:
        """`total` and `on_trust` count the whole replica's requests in flight."""
        if total >= _NEARLY_FULL:
            return 1 + self.earned // 8
        if self.run:
            return self.earned + (_FIRST_WINDOW // 4 if total < _MOST_ON_TRUST else 1)
        if self.earned or on_trust < _MOST_ON_TRUST:
            return max(_FIRST_WINDOW + self.earned, self.max_concurrency or 0)
        return 1

    def room(self, total: int, on_trust: int) -> int:
        return min(self.window(total, on_trust) - self.in_flight - len(self.waiting), MOST_IN_FLIGHT - total)

    def admits(self, size: int, total: int, on_trust: int) -> bool:
        """`size` is in places. One request always fits."""
        window = self.window(total, on_trust)
        fits = self.in_flight + size <= (window if size == 1 else min(window, _WIDEST_WINDOW))
        return total < MOST_IN_FLIGHT and (fits or not self.in_flight)

    def note_answer(self, *, healthy: bool) -> None:
        """The window doubles with each round trip in which it is well used, and closes on trouble."""
        if not healthy:
            self.earned //= 2
        elif 2 * self.in_flight > self.earned:
            self.earned = min(self.earned + 1, max(_WIDEST_WINDOW - _FIRST_WINDOW, self.max_concurrency or 0))
