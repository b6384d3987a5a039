"""When a subscriber counts as down. Each replica judges by its own attempts, so a healthy one needs no coordination."""

from __future__ import annotations

import random
from dataclasses import dataclass

_LONG_RUN = 50
_SHORT_RUN = 10
_BLIP_S = 5
"""Trouble that is over sooner is left to ordinary retries."""
_HANG_S = 3
SHORTEST_PROBE_INTERVAL_S = 2
LONGEST_PROBE_INTERVAL_S = 30


@dataclass(slots=True)
class Run:
    """Attempts that met trouble, with no proper answer between them."""

    began_at: float
    length: int = 0
    tripped: bool = False

    def extend(self, now: float, duration_s: float) -> bool:
        """Whether the subscriber is now to be marked down. An attempt that hung for long counts as several."""
        self.length += 1 + min(int(duration_s / _HANG_S), _SHORT_RUN // 2 - 1)
        if self.length < (_SHORT_RUN if now - self.began_at >= _BLIP_S else _LONG_RUN):
            return False
        self.began_at, self.length, self.tripped = now, 0, True
        return True


def probe_interval_s(down_for_s: float) -> float:
    """With jitter, so that subscribers that went down together are not all probed in the same instant."""
    return min(max(down_for_s, SHORTEST_PROBE_INTERVAL_S), LONGEST_PROBE_INTERVAL_S) * random.uniform(0.7, 1.3)
