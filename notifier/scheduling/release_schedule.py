"""Which subscribers' held deliveries the release loop checks next."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import partial
from itertools import islice

from shared.concurrency.clock import Clock, Timer


class ReleaseSchedule:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due: dict[str, None] = {}  # A dict keeps its order, so no subscriber is passed over for long.
        self._deferred: dict[str, Timer] = {}
        self._any_due = asyncio.Event()
        self.overflowing: set[str] = set()
        """Subscribers whose window was full. Their new deliveries are held too, until the held ones are gone."""

    def add(self, subscriber_ids: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(subscriber_ids))
        if self._due:
            self._any_due.set()

    def defer(self, subscriber_id: str, delay_s: float, *, wake: bool = True) -> None:
        """The subscriber is not checked during the delay. With `wake`, it is checked at the end of it."""
        if timer := self._deferred.get(subscriber_id):
            timer.cancel()
        self._deferred[subscriber_id] = self._clock.call_later(
            delay_s, partial(self._end_deferral, subscriber_id, wake)
        )

    async def take(self, most: int) -> list[str]:
        """Waits until a subscriber is due. The list is empty if all that were due are deferred."""
        await self._any_due.wait()
        taken = list(islice(self._due, most))
        for subscriber_id in taken:
            del self._due[subscriber_id]
        if not self._due:
            self._any_due.clear()
        return [subscriber_id for subscriber_id in taken if subscriber_id not in self._deferred]

    def _end_deferral(self, subscriber_id: str, wake: bool) -> None:
        del self._deferred[subscriber_id]
        if wake:
            self.add([subscriber_id])
