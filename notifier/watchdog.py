"""Subscribes again to a queue that brings nothing although deliveries are due in it.

If a quorum queue is deleted and declared again at once, RabbitMQ may keep its consumer, and yet deliver nothing to it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import structlog

from shared.broker.consumer import Consumer
from shared.broker.topology import DELIVERY_QUEUES
from shared.runtime.replica import Replica
from shared.store.delivering.recovery import get_queue_states

log = structlog.get_logger()

_OVERDUE_S = 1
_MOST_MISSES = 5


class Watchdog:
    def __init__(self, replica: Replica, consumers: Sequence[Consumer[Any]]) -> None:
        self._replica, self._consumers = replica, consumers
        self._misses = Counter[str]()

    async def run_once(self) -> None:
        idle = {queue: consumer for consumer in self._consumers for queue in consumer.take_idle_queues()}
        timeout_s = self._replica.timing.replica_timeout_s
        for state in await get_queue_states(self._replica.hot_pool, len(DELIVERY_QUEUES), timeout_s):
            queue = DELIVERY_QUEUES[state.queue]
            if queue not in idle or not state.oldest_due_at or not self._replica.publisher.channel:
                del self._misses[queue]
            elif state.oldest_due_at < state.now - _OVERDUE_S:
                self._misses[queue] += 1
                if self._misses[queue] == _MOST_MISSES:
                    log.warning("a queue brings none of its due deliveries: subscribing again", queue=queue)
                    idle[queue].resubscribe()
                    del self._misses[queue]
