"""The subscribers whose held deliveries are worth a look."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from itertools import islice


class Wakeups:
    def __init__(self) -> None:
        self._due: dict[str, None] = {}  # A set that keeps its order, so that none is passed over for long.
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._any = asyncio.Event()

    def add(self, subscriber_ids: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(subscriber_ids))
        if self._due:
            self._any.set()

    def snooze(self, subscriber_id: str, delay_s: float, *, ring: bool = True) -> None:
        """The subscriber is not looked at before then. With `ring`, it is looked at then."""
        if timer := self._timers.get(subscriber_id):
            timer.cancel()
        self._timers[subscriber_id] = asyncio.get_running_loop().call_later(delay_s, self._end, subscriber_id, ring)

    async def take(self, most: int) -> list[str]:
        await self._any.wait()
        taken = list(islice(self._due, most))
        for subscriber_id in taken:
            del self._due[subscriber_id]
        if not self._due:
            self._any.clear()
        return [subscriber_id for subscriber_id in taken if subscriber_id not in self._timers]

    def _end(self, subscriber_id: str, ring: bool) -> None:
        del self._timers[subscriber_id]
        if ring:
            self.add([subscriber_id])
