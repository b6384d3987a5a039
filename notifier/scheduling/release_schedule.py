"""Which subscribers' held deliveries are checked next. Pipelines take turns, and so do the subscribers of each."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from math import inf

from cachetools import FIFOCache

from shared.concurrency.clock import Clock, Timer
from shared.concurrency.versioned_cache import MOST_ENTRIES

_SHARED_FOR_S = 1


class ReleaseSchedule:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pipeline_ids: FIFOCache[str, str] = FIFOCache(MOST_ENTRIES)
        self._due: dict[str, dict[str, None]] = {}
        """The subscribers by pipeline. A dict keeps its order, so nobody is passed over for long."""
        self._deferred: dict[str, Timer] = {}
        self._any_due = asyncio.Event()
        self._shared_until = -inf
        self.changed: set[str] = set()
        """Subscribers of which a delivery has been held or has ended. The release loop removes them."""
        self.overflowing: set[str] = set()
        """Subscribers whose window was full. Their new deliveries are held too, until the held ones are gone."""

    @property
    def is_shared(self) -> bool:
        """Whether several pipelines have just been due together."""
        return self._clock.monotonic() < self._shared_until

    def note_pipelines(self, pipeline_ids: Mapping[str, str]) -> None:
        """Takes each subscriber's pipeline. Subscribers whose pipeline is not known share their turns."""
        self._pipeline_ids.update({id_: each for id_, each in pipeline_ids.items() if id_ not in self._pipeline_ids})

    def pipeline_of(self, subscriber_id: str) -> str:
        return self._pipeline_ids.get(subscriber_id, "")

    def add_changed(self, subscriber_ids: set[str]) -> None:
        self.changed |= subscriber_ids
        self.add(subscriber_ids)

    def add(self, subscriber_ids: Iterable[str]) -> None:
        for id_ in subscriber_ids:
            self._due.setdefault(self.pipeline_of(id_), {})[id_] = None
        if self._due:
            self._any_due.set()
        if len(self._due) > 1:
            self._shared_until = self._clock.monotonic() + _SHARED_FOR_S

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
        taken: dict[str, None] = {}
        while self._due and len(taken) < most:
            due = self._due.pop(pipeline_id := next(iter(self._due)))
            del due[id_ := next(iter(due))]
            if id_ not in self._deferred:
                taken[id_] = None
            if due:
                self._due[pipeline_id] = due
        if not self._due:
            self._any_due.clear()
        return list(taken)

    def _end_deferral(self, subscriber_id: str, wake: bool) -> None:
        del self._deferred[subscriber_id]
        if wake:
            self.add([subscriber_id])
