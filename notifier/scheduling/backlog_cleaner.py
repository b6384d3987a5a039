"""Ends the held deliveries of disabled and deleted subscribers, a slice at a time, beside the release loop."""

from __future__ import annotations

import structlog

from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.concurrency.clock import Clock
from shared.store.database import Database, DatabaseUnavailable
from shared.store.delivering import holds

log = structlog.get_logger()

_ENDED_PER_SLICE = 1000


class BacklogCleaner:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self.schedule = ReleaseSchedule(clock)

    async def run(self) -> None:
        """After a failure, the release loop's scan brings the subscriber again."""
        while True:
            try:
                await self.end_slice()
            except DatabaseUnavailable:
                continue
            except Exception:
                log.exception("ending deliveries failed")

    async def end_slice(self) -> None:
        """Rests afterwards for as long as the slice took, which leaves room for live traffic."""
        for id_ in await self.schedule.take(1):
            started = self._clock.monotonic()
            if await holds.end_held_deliveries(self._database, id_, _ENDED_PER_SLICE) == _ENDED_PER_SLICE:
                self.schedule.add([id_])
            await self._clock.sleep(self._clock.monotonic() - started)
