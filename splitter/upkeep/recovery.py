"""Publishes again what the broker never got or has lost, and rescues the claims of dead replicas."""

from __future__ import annotations

from math import inf

import structlog
from prometheus_client import Counter

from shared.broker.messages import to_queues
from shared.broker.topology import DELIVERY_QUEUES, NOTIFICATIONS
from shared.concurrency.clock import Clock
from shared.runtime.replica import Replica
from shared.store.delivering import recovery
from shared.store.delivering.recovery import QueueState
from shared.timing import Timing
from splitter.queue_choice import QueueChoice

log = structlog.get_logger()

_AT_A_TIME = 1000
_RECOVERED = Counter(
    "fanpost_recovered",
    "Deliveries put back to work: claims of a dead replica, or notifications that the broker lost.",
    ["kind"],
)


def lost_before(state: QueueState, ready: int, idle_s: float, timing: Timing) -> float:
    """Returns the time before which any message that has not been handled is lost, and not just late.

    A queue is first in, first out. So a message is lost if notifiers have handled one that was published well after
    it. It is also lost if the queue is empty and the notifiers are idle: `ready` leaves out what they have prefetched.
    Neither holds for the messages behind those that a notifier is still working on.
    """
    is_drained = not ready and idle_s >= timing.consumer_idle_s
    passed_at = state.now if is_drained else min(state.consumed_up_to, state.now)
    return min(passed_at, state.working_on or inf) - timing.publish_allowance_s


class Recovery:
    def __init__(self, replica: Replica, queues: QueueChoice, clock: Clock) -> None:
        self._replica, self._publisher, self._timing, self._clock = replica, replica.publisher, replica.timing, clock
        self._queues = queues
        self._last_advance: dict[int, tuple[float, float]] = {}
        """For each queue, how far its consumers have come, and when they last had something to do."""

    async def run_once(self) -> None:
        await self._rescue_claims()
        await self._publisher.ensure_dead_queue()
        # The time is read before each queue's length, so an empty queue has been empty at some point after that time.
        states = await recovery.get_queue_states(
            self._replica.hot_pool, len(DELIVERY_QUEUES), self._timing.replica_timeout_s
        )
        self._queues.set_owners({state.queue: state.pipeline_id for state in states if state.pipeline_id})
        for state in states:
            await self._requeue(state)

    async def _rescue_claims(self) -> None:
        # After an outage of the database every replica looks dead, until it has had time to send a heartbeat.
        since = self._replica.connected_since
        if since and self._clock.monotonic() - since > self._timing.reconnect_allowance_s:
            db, timeout_s = self._replica.admin_pool, self._timing.replica_timeout_s
            for name in await recovery.end_abandoned_transactions(db, timeout_s):
                log.warning("abandoned transaction ended", connection=name)
            _report("claims", await recovery.rescue_claims_of_dead_replicas(db, timeout_s))

    async def _requeue(self, state: QueueState) -> None:
        last = self._last_advance.get(state.queue)
        if not last or last[0] != state.consumed_up_to:
            last = self._last_advance[state.queue] = (state.consumed_up_to, self._clock.monotonic())
        if not state.oldest_due_at or state.oldest_due_at > state.now - self._timing.publish_allowance_s:
            return
        ready = await self._publisher.count_ready(DELIVERY_QUEUES[state.queue])
        if ready:  # A notifier may prefetch all of these before its heartbeat says so, which must not look like idling.
            last = self._last_advance[state.queue] = (state.consumed_up_to, self._clock.monotonic())
        before = lost_before(state, ready, self._clock.monotonic() - last[1], self._timing)
        while lost := await recovery.requeue_deliveries(self._replica.admin_pool, state.queue, before, _AT_A_TIME):
            if not await self._publisher.publish(to_queues(lost, lost[0].queued_at)):
                return
            _report(NOTIFICATIONS, len(lost))


def _report(kind: str, count: int) -> None:
    if count:
        _RECOVERED.labels(kind).inc(count)
        log.warning("work recovered", kind=kind, count=count)
