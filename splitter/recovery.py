"""Publishes again what the broker never got or has lost, and rescues the claims of dead replicas."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from shared.broker.messages import Notification, OutgoingMessage, to_notifiers, to_splitters
from shared.broker.topology import JOBS, NOTIFICATIONS
from shared.concurrency.clock import Clock
from shared.enums import RoleName
from shared.runtime.replica import Replica
from shared.store import recovery
from shared.store.database import Executor
from shared.store.replicas import Progress, get_progress
from shared.timing import Timing

log = structlog.get_logger()

_AT_A_TIME = 1000
_RECOVERED = Counter("fanpost_recovered", "Jobs and deliveries that recovery put back to work.", ["kind"])


class _Requeued(NamedTuple):
    total: int
    messages: list[OutgoingMessage]


async def _requeue_jobs(db: Executor, before: datetime) -> _Requeued:
    jobs = await recovery.requeue_jobs_if_overdue(db, before, _AT_A_TIME)
    return _Requeued(len(jobs), to_splitters([job.job_id for job in jobs], jobs[0].queued_at) if jobs else [])


async def _requeue_deliveries(db: Executor, before: datetime) -> _Requeued:
    deliveries = await recovery.requeue_deliveries_if_overdue(db, before, _AT_A_TIME)
    return _Requeued(len(deliveries), [to_notifiers(Notification(**each._asdict())) for each in deliveries])


class _Queue(NamedTuple):
    name: str
    consumer: RoleName
    requeue: Callable[[Executor, datetime], Awaitable[_Requeued]]


_QUEUES = (_Queue(JOBS, "splitter", _requeue_jobs), _Queue(NOTIFICATIONS, "notifier", _requeue_deliveries))


def lost_before(progress: Progress, ready: int, idle_s: float, timing: Timing) -> datetime | None:
    """Returns the time before which any message that has not been handled is lost, and not just late.

    A queue is first in, first out. So a message is lost if consumers have handled one that was published well after
    it. It is also lost if the queue is empty and the consumers are idle: `ready` leaves out what they have prefetched.
    """
    allowance = timedelta(seconds=timing.publish_allowance_s)
    if not ready and idle_s >= timing.consumer_idle_s:
        return progress.now - allowance
    return min(progress.consumed_up_to, progress.now) - allowance if progress.consumed_up_to else None


class Recovery:
    def __init__(self, replica: Replica, clock: Clock) -> None:
        self._replica, self._publisher, self._timing, self._clock = replica, replica.publisher, replica.timing, clock
        self._last_advance: dict[str, tuple[datetime | None, float]] = {}
        """For each queue, how far its consumers have come, and when they got there."""

    async def run_once(self) -> None:
        await self._rescue_claims()
        await self._publisher.ensure_dead_queue()
        for queue in _QUEUES:
            await self._requeue(queue)

    async def _rescue_claims(self) -> None:
        # After an outage of the database every replica looks dead, until it has had time to send a heartbeat.
        since = self._replica.connected_since
        if since and self._clock.monotonic() - since > self._timing.reconnect_allowance_s:
            timeout_s = self._timing.replica_timeout_s
            _report("claims", await recovery.rescue_claims_of_dead_replicas(self._replica.admin_pool, timeout_s))

    async def _requeue(self, queue: _Queue) -> None:
        # The time is read before the queue's length, so an empty queue has been empty at some point after that time.
        progress = await get_progress(self._replica.hot_pool, queue.consumer, self._timing.replica_timeout_s)
        last = self._last_advance.get(queue.name)
        if not last or last[0] != progress.consumed_up_to:
            last = self._last_advance[queue.name] = (progress.consumed_up_to, self._clock.monotonic())
        idle_s = self._clock.monotonic() - last[1]
        before = lost_before(progress, await self._publisher.count_ready(queue.name), idle_s, self._timing)
        while before and (requeued := await queue.requeue(self._replica.admin_pool, before)).total:
            if not await self._publisher.publish(requeued.messages):
                return
            _report(queue.name, requeued.total)


def _report(kind: str, count: int) -> None:
    if count:
        _RECOVERED.labels(kind).inc(count)
        log.warning("work recovered", kind=kind, count=count)
