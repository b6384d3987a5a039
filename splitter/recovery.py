"""Puts back on the queues whatever the broker never got or has lost, and frees what dead replicas had claimed."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from shared.broker.messages import Notification, Outgoing, to_notifiers, to_splitters
from shared.broker.topology import JOBS, NOTIFICATIONS
from shared.runtime.replica import Replica
from shared.store.database import Row

log = structlog.get_logger()

_GRACE = timedelta(seconds=4)
"""Longer than a publisher waits for its confirms, so that work on its way is not taken for lost."""
_STILL_S = 3
_TIME_TO_RECONNECT_S = 5
_AT_A_TIME = 1000
_RECOVERED = Counter("fanpost_recovered", "Jobs and deliveries that recovery put back to work.", ["kind"])


class _Queue(NamedTuple):
    name: str
    consumer: str
    requeue: str
    messages: Callable[[list[Row]], list[Outgoing]]


_QUEUES = (
    _Queue(JOBS, "splitter", "requeue_jobs_if_overdue", lambda rows: to_splitters([r[0] for r in rows], rows[0][1])),
    _Queue(
        NOTIFICATIONS,
        "notifier",
        "requeue_deliveries_if_overdue",
        lambda rows: [to_notifiers(Notification(*row)) for row in rows],
    ),
)


def lost_before(now: datetime, reached_at: datetime | None, ready: int, still_s: float) -> datetime | None:
    """Overdue work may just be far back in a long queue. It is lost if later work came through, or the queue is done.

    `ready` leaves out what consumers have prefetched, so they must also have stood still for a while.
    """
    if not ready and still_s >= _STILL_S:
        return now - _GRACE
    return min(reached_at, now) - _GRACE if reached_at else None


class Recovery:
    interval_s = 1.0

    def __init__(self, replica: Replica) -> None:
        self._replica, self._database, self._publisher = replica, replica.batches, replica.publisher
        self._progress: dict[str, tuple[datetime | None, float]] = {}
        """For each queue, how far its consumers have come, and since when."""

    async def run_once(self) -> None:
        await self._free_claims()
        await self._publisher.ensure_dead_queue()
        for queue in _QUEUES:
            await self._requeue(queue)

    async def _free_claims(self) -> None:
        # After an outage of the database every replica looks dead, until it has had time to say otherwise.
        since = self._replica.in_touch_since
        if since and time.monotonic() - since > _TIME_TO_RECONNECT_S:
            (freed,) = await self._replica.queries.fetch("free_work_of_dead_replicas")
            _report("claims", sum(freed.values()))

    async def _requeue(self, queue: _Queue) -> None:
        # The time is read first: the queue was then empty after that time, and not only before it.
        ((now, reached_at),) = await self._database.fetch("get_progress", queue.consumer)
        if queue.name not in self._progress or self._progress[queue.name][0] != reached_at:
            self._progress[queue.name] = (reached_at, time.monotonic())
        still_s = time.monotonic() - self._progress[queue.name][1]
        horizon = lost_before(now, reached_at, await self._publisher.count_ready(queue.name), still_s)
        while horizon and (rows := await self._replica.queries.fetch(queue.requeue, horizon, _AT_A_TIME)):
            if not await self._publisher.publish(queue.messages(rows)):
                return
            _report(queue.name, len(rows))


def _report(kind: str, count: int) -> None:
    if count:
        _RECOVERED.labels(kind).inc(count)
        log.warning("work recovered", kind=kind, count=count)
