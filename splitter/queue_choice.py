"""Chooses the queue for a pipeline's deliveries. A pipeline that exceeds its share of `notifications` gets its own."""

from __future__ import annotations

from collections.abc import Mapping
from zlib import crc32

from shared.broker.topology import BURST_QUEUES, ORDINARY_QUEUE
from shared.concurrency.clock import Clock

_HALF_LIFE_S = 0.5
"""With this half-life, a pipeline's usage is at most the number of deliveries that it makes in a second."""
_SHARED_USAGE = 600
"""Divided among the busy pipelines. One notifier sends this many in about 0.15 s, which bounds others' wait."""
_LEAST_SHARE = 30
"""A pipeline counts as busy above this usage."""


class QueueChoice:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._usage: dict[str, int] = {}
        self._busy_ids: set[str] = set()
        self._halved_at = clock.monotonic()
        self._owners: dict[int, str] = {}
        self._just_chosen: dict[int, str] = {}

    def queue_for(self, pipeline_id: str, deliveries: int) -> int:
        """Counts the deliveries toward the pipeline's usage, and returns the number of their queue."""
        self._decay()
        usage = self._usage[pipeline_id] = self._usage.get(pipeline_id, 0) + deliveries
        if usage <= _LEAST_SHARE:
            return ORDINARY_QUEUE
        self._busy_ids.add(pipeline_id)
        return ORDINARY_QUEUE if usage * len(self._busy_ids) <= _SHARED_USAGE else self._burst_queue(pipeline_id)

    def set_owners(self, owners: Mapping[int, str]) -> None:
        """Takes the pipeline whose deliveries wait in each queue, whichever splitter put them there."""
        self._owners, self._just_chosen = {**owners, **self._just_chosen}, {}

    def _burst_queue(self, pipeline_id: str) -> int:
        """The search starts at a hash of the id, so that splitters agree. If none is free, a queue is shared."""
        start = crc32(pipeline_id.encode()) % len(BURST_QUEUES)
        queues: list[int] = [*BURST_QUEUES[start:], *BURST_QUEUES[:start]]
        queue = min(queues, key=lambda each: (self._owners.get(each) != pipeline_id, each in self._owners))
        self._owners[queue] = self._just_chosen[queue] = pipeline_id
        return queue

    def _decay(self) -> None:
        if halvings := int((self._clock.monotonic() - self._halved_at) / _HALF_LIFE_S):
            self._halved_at += halvings * _HALF_LIFE_S
            self._usage = {id_: left for id_, usage in self._usage.items() if (left := usage >> halvings)}
            self._busy_ids = {id_ for id_, usage in self._usage.items() if usage > _LEAST_SHARE}
