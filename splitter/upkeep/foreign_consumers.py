"""Notices consumers that this database does not know, such as those of a Fanpost on a copy of it.

They are not kept out, because the roles on a restored database look the same until the earlier ones have stopped.
Nothing is lost meanwhile: a message only names a row, and recovery publishes it again.
"""

from __future__ import annotations

import structlog

from shared.broker.topology import CONSUMED_BY
from shared.broker.virtual_host import USE_ANOTHER
from shared.runtime.replica import Replica
from shared.store.monitoring.replicas import list_replicas

log = structlog.get_logger()


class ForeignConsumers:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._suspect_queues: set[str] = set()

    async def run_once(self) -> None:
        """Warns only if two checks in a row agree, since a replica that has just died still has its consumers."""
        earlier, self._suspect_queues = self._suspect_queues, set()
        consumers = {queue: await self._replica.publisher.count_consumers(queue) for queue in CONSUMED_BY}
        running = [
            each.role for each in await list_replicas(self._replica.admin_pool, self._replica.timing.replica_timeout_s)
        ]
        self._suspect_queues = {queue for queue, role in CONSUMED_BY.items() if consumers[queue] > running.count(role)}
        if queues := sorted(earlier & self._suspect_queues):
            log.warning(
                "something else takes messages from Fanpost's queues",
                queues=queues,
                cause="That delays deliveries. If it is a Fanpost on a copy of this database, or another application, "
                f"{USE_ANOTHER}. RabbitMQ also counts the consumers of a cluster's node for as long as that is down.",
            )
