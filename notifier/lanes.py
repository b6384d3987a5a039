"""How much of one replica each subscriber may use. A subscriber earns room by answering."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from notifier.claims import Claim
from notifier.health import Run

MOST_IN_FLIGHT = 3000
_NEARLY_FULL = 2000
_QUIET = 200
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

    def window(self, total_in_flight: int) -> int:
        """Hung requests fill a replica. The fuller it is, the less is given on trust to one that is not answering."""
        if total_in_flight >= _NEARLY_FULL:
            return 1 + self.earned // 8
        if not self.run and (self.earned or total_in_flight < _QUIET):
            return max(_FIRST_WINDOW + self.earned, self.max_concurrency or 0)
        return self.earned + (_FIRST_WINDOW // 4 if total_in_flight < _QUIET else 1)

    def room(self, total_in_flight: int) -> int:
        return min(self.window(total_in_flight) - self.in_flight - len(self.waiting), MOST_IN_FLIGHT - total_in_flight)

    def admits(self, claim: Claim, total_in_flight: int) -> bool:
        return total_in_flight < MOST_IN_FLIGHT and (
            not self.in_flight or self.in_flight + places(claim) <= self.window(total_in_flight)
        )

    def note_answer(self, *, healthy: bool) -> None:
        """The window doubles with each round trip in which it is well used, and closes on trouble."""
        if not healthy:
            self.earned //= 2
        elif 2 * self.in_flight > self.earned:
            self.earned = min(self.earned + 1, max(_WIDEST_WINDOW - _FIRST_WINDOW, self.max_concurrency or 0))
