"""Postpones the expiry of temporary subscribers that pull. It is buffered, so that no call waits for an edit's lock."""

from __future__ import annotations

from shared.concurrency.clock import Clock
from shared.store.database import Database
from shared.store.delivering.leases import note_pulls

FLUSH_INTERVAL_S = 0.1
"""Well below the time between two of a splitter's checks for idle subscribers."""


class Activity:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._active_until: dict[str, float] = {}

    def note(self, subscriber_id: str, waits_s: float = 0) -> None:
        until = self._clock.monotonic() + waits_s
        self._active_until[subscriber_id] = max(until, self._active_until.get(subscriber_id, 0))

    async def flush(self) -> None:
        """The subscribers whose rows are locked stay in the buffer."""
        if not (noted := dict(self._active_until)):
            return
        now = self._clock.monotonic()
        locked = await note_pulls(self._database, {id_: max(0, until - now) for id_, until in noted.items()})
        for id_ in noted.keys() - locked:
            if self._active_until[id_] == noted[id_]:
                del self._active_until[id_]
