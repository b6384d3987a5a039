"""The time for which a replica's claims are certain to be its own. Times are on the monotonic clock."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf


@dataclass(slots=True)
class Lease:
    """Each heartbeat extends it. After a gap, as when the process was frozen, earlier claims may have been rescued."""

    since: float = inf
    until: float = -inf

    def renew(self, now: float, until: float) -> None:
        if now >= self.until:
            self.since = now
        self.until = until

    def covers(self, claimed_at: float, now: float) -> bool:
        return self.since <= claimed_at and now < self.until
