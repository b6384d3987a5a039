"""Leases a subscriber's held deliveries, by the rules under which a notifier releases other subscribers'."""

from __future__ import annotations

from typing import NamedTuple

from cachetools import LRUCache

from shared.delivery.claims import Claims
from shared.delivery.policy.releases import choose, next_check_s
from shared.model.limits import SubscriberLimits
from shared.store.database import Database, Session
from shared.store.delivering import holds
from shared.store.delivering.deliveries import ClaimRow, DeliveryRef
from shared.store.delivering.holds import BEFORE_FIRST_KEY, CandidateSearch
from shared.timing import Timing

_MOST_SEARCHES = 10
"""Each passes at most 200 order keys."""
_MOST_CURSORS = 10_000


class Leased(NamedTuple):
    rows: list[ClaimRow]
    limits: SubscriberLimits

    @property
    def is_over(self) -> bool:
        """Whether the subscriber will have nothing more to pull."""
        return self.limits.disabled_or_deleted or not self.limits.pull

    @property
    def next_check_s(self) -> float:
        """Positive if a rate limit allows no more for that long."""
        return next_check_s(self.limits, len(self.rows))


class Leasing:
    def __init__(self, database: Database, claims: Claims, timing: Timing) -> None:
        self._database, self._claims, self._timing = database, claims, timing
        self._cursors: LRUCache[str, int] = LRUCache(_MOST_CURSORS)
        """The order key at which each subscriber's last search stopped, so that keys take turns."""

    async def lease(self, subscriber_id: str, most: int, lease_s: float) -> Leased | None:
        """Returns None if the subscriber's row is locked: by another replica's release or pull, or by an edit."""
        async with self._database.transaction() as session:
            if not (locked := await holds.lock_limits(session, [subscriber_id])):
                return None
            leased = await self._search(session, locked[0], most if locked[0].pull else 0, lease_s)
            if leased.limits != locked[0]:
                await holds.save_next_probe_and_start(session, [leased.limits])
        return leased

    async def _search(self, session: Session, limits: SubscriberLimits, most: int, lease_s: float) -> Leased:
        id_, rows = limits.subscriber_id, list[ClaimRow]()
        after_key = self._cursors.pop(id_, BEFORE_FIRST_KEY)
        has_seen_first = after_key == BEFORE_FIRST_KEY
        for _ in range(_MOST_SEARCHES):
            if not (wanted := limits.allowance(most - len(rows))):
                break
            found = await holds.find_candidates(session, [CandidateSearch(id_, wanted, after_key)], any_down=False)
            candidates = [each for each in found if not each.is_scan_cursor]
            chosen, limits = choose(limits, candidates, wanted, self._timing, jitter=0)
            if refs := [DeliveryRef(each.candidate.job_id, id_, each.candidate.state_version) for each in chosen]:
                rows += await self._claims.claim(session, refs, are_released=True, lease_s=lease_s)
            passed = found if len(chosen) == len(candidates) else found[: len(chosen)]
            if passed and passed[-1].order_key is not None:
                after_key = passed[-1].order_key
            elif has_seen_first or len(passed) < len(found):
                return Leased(rows, limits)
            else:
                after_key, has_seen_first = BEFORE_FIRST_KEY, True
            if len(passed) < len(found):
                break
        self._cursors[id_] = after_key
        return Leased(rows, limits)
