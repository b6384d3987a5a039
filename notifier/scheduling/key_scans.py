"""Where each subscriber's search for free order keys stands. One query passes only a part of many blocked keys."""

from __future__ import annotations

from typing import NamedTuple

from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.concurrency.clock import Clock
from shared.store.delivering.holds import BEFORE_FIRST_KEY

_PAUSE_PER_QUERY_S = 0.01
"""A pipeline's long scans share these pauses, so that together they take about a fifth of the release loop's time."""
_REST_AFTER_LONG_SCAN_S = 5


class _Scan(NamedTuple):
    after_key: int = BEFORE_FIRST_KEY
    began_at_first: bool = True


class KeyScans:
    def __init__(self, schedule: ReleaseSchedule, clock: Clock) -> None:
        self._schedule, self._clock = schedule, clock
        self._scans: dict[str, _Scan] = {}
        self._pipelines_due_at: dict[str, float] = {}
        self._resting_until: dict[str, float] = {}

    def begin_query(self, subscriber_id: str) -> int:
        """Returns the key after which the query is to search."""
        if scan := self._scans.get(subscriber_id):
            return scan.after_key
        self._schedule.changed.discard(subscriber_id)
        return BEFORE_FIRST_KEY

    def served(self, subscriber_id: str, key: int) -> None:
        """The next query starts after this key, so that keys take turns."""
        self._scans[subscriber_id] = _Scan(key, began_at_first=False)

    def stopped(self, subscriber_id: str, key: int) -> None:
        """Schedules the next part of a long scan."""
        self._scans[subscriber_id] = self._scans.get(subscriber_id, _Scan())._replace(after_key=key)
        now, pipeline_id = self._clock.monotonic(), self._schedule.pipeline_of(subscriber_id)
        due_at = max(now, self._pipelines_due_at.get(pipeline_id, now)) + _PAUSE_PER_QUERY_S
        self._pipelines_due_at[pipeline_id] = due_at
        self._schedule.defer(subscriber_id, due_at - now)

    def reached_end(self, subscriber_id: str) -> None:
        """Scans again if an earlier key has not been checked, or may have become free."""
        if not (scan := self._scans.pop(subscriber_id, None)):
            return
        if scan.began_at_first and subscriber_id not in self._schedule.changed:
            self._resting_until[subscriber_id] = self._clock.monotonic() + _REST_AFTER_LONG_SCAN_S
        else:
            self._schedule.add([subscriber_id])

    def resting(self) -> set[str]:
        """Returns the subscribers whose many keys have just all been blocked. Only a change has them checked sooner."""
        now = self._clock.monotonic()
        self._resting_until = {id_: until for id_, until in self._resting_until.items() if until > now}
        self._pipelines_due_at = {id_: due_at for id_, due_at in self._pipelines_due_at.items() if due_at > now}
        return set(self._resting_until)
