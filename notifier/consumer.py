"""Turns messages into claims. The burst queues take turns, and `notifications` never waits for them."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from notifier.scheduling.dispatcher import Dispatcher
from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.broker.messages import BurstMessage, Notification, to_notifiers
from shared.broker.topology import DELIVERY_QUEUES
from shared.concurrency.clock import Clock
from shared.delivery.claims import Claims
from shared.delivery.retry_messages import RetryAllowance
from shared.runtime.replica import Replica
from shared.store.delivering.deliveries import DeliveryRef

_DELIVERIES_PER_CLAIM = 150
"""Requests that start together share one pass of the event loop, which all other work waits for."""
_DELIVERIES_PER_SHARED_CLAIM = 30
"""Applies while `notifications` brings work too."""
_SHARED_FOR_S = 0.5
_BEHIND_FROM = 50
"""A batch of this many messages shows that `notifications` has a backlog."""
_LONGEST_BURST_PAUSE_S = 0.25
_LONG_PASS_S = 0.01
_REST_PER_WORK = 3
_LONGEST_REST_S = 0.02


class NotificationHandler:
    def __init__(
        self, replica: Replica, claims: Claims, dispatcher: Dispatcher, schedule: ReleaseSchedule, clock: Clock
    ) -> None:
        self._replica, self._claims, self._dispatcher, self._schedule = replica, claims, dispatcher, schedule
        self._db, self._clock = replica.hot_pool.retrying(), clock
        self._burst_turn, self._shared_until = asyncio.Lock(), 0.0
        self._retry_allowance = RetryAllowance()
        self._caught_up = asyncio.Event()
        self._caught_up.set()

    async def handle(self, queue: str, messages: list[Notification]) -> None:
        """Claims each delivery that is due, or holds it if its subscriber cannot take it now.

        A retry that is not due yet goes to another delay queue. So no message ever waits for a subscriber.
        """
        now, self._shared_until = self._clock.time(), self._clock.monotonic() + _SHARED_FOR_S
        with self._noting_progress(queue, messages), self._pausing_bursts(len(messages)):
            if early := [to_notifiers(message, message.due_at - now) for message in messages if message.due_at > now]:
                await self._replica.publisher.publish(early)
            if due := [message for message in messages if message.due_at <= now]:
                refs = [
                    DeliveryRef(job_id, each.subscriber_id, state_version)
                    for each in due
                    for job_id, state_version in ((each.job_id, each.state_version), *each.other_jobs)
                ]
                await self._claim(refs, self._retrying_too_often(refs, now))

    async def handle_burst(self, queue: str, messages: list[BurstMessage]) -> None:
        refs = [DeliveryRef(job_id, each.subscriber_id, 0) for each in messages for job_id in each.job_ids]
        with self._noting_progress(queue, messages):
            while refs:
                async with self._burst_turn:
                    await self._until_loop_keeps_up()
                    await self._give_way()
                    is_shared = (started := self._clock.monotonic()) < self._shared_until
                    size = _DELIVERIES_PER_SHARED_CLAIM if is_shared else _DELIVERIES_PER_CLAIM
                    claimed = await self._claim(refs[:size])
                    del refs[:size]
                if is_shared and not claimed:  # Deliveries that are cancelled, or that must wait, are not urgent.
                    await self._clock.sleep(min(_REST_PER_WORK * (self._clock.monotonic() - started), _LONGEST_REST_S))

    @contextmanager
    def _pausing_bursts(self, messages: int) -> Iterator[None]:
        """Bursts make no claim while `notifications` is being handled, or has a backlog."""
        self._caught_up.clear()
        try:
            yield
        finally:
            if messages < _BEHIND_FROM:
                self._caught_up.set()

    async def _give_way(self) -> None:
        if not self._caught_up.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._caught_up.wait(), _LONGEST_BURST_PAUSE_S)
            self._caught_up.set()  # The large batch may have been the last.

    async def _until_loop_keeps_up(self) -> None:
        """While passes of the event loop are long, requests start faster than they end.

        Each further one then needs a new connection, and its TLS handshake makes the passes longer still.
        """
        started = now = self._clock.monotonic()
        while now - started < _LONGEST_BURST_PAUSE_S:
            await asyncio.sleep(0)
            before, now = now, self._clock.monotonic()
            if now - before < _LONG_PASS_S:
                return

    async def _claim(self, refs: list[DeliveryRef], ids_to_hold: Collection[str] = ()) -> int:
        """Returns how many of the deliveries it claimed."""
        await self._dispatcher.until_not_full()
        overflowing_ids = {*ids_to_hold, *self._schedule.overflowing.intersection([ref.subscriber_id for ref in refs])}
        claimed_at = self._clock.monotonic()
        rows = await self._claims.claim(self._db, refs, are_released=False, overflowing_ids=overflowing_ids)
        if held := {row.subscriber_id: row.held_pipeline_id for row in rows if row.held_pipeline_id}:
            self._schedule.note_pipelines(held)
            self._schedule.add_changed(set(held))
        if claims := await self._claims.prepare(rows, claimed_at):
            self._dispatcher.add_live(claims)
        return len(claims)

    def _retrying_too_often(self, refs: list[DeliveryRef], now: float) -> list[str]:
        """Returns the subscribers whose retries are to be held, since they share `notifications` with all new work."""
        subscriber_ids = [ref.subscriber_id for ref in refs if ref.state_version]
        return subscriber_ids[self._retry_allowance.take(len(subscriber_ids), now) :]

    @contextmanager
    def _noting_progress(self, queue: str, messages: list[Notification] | list[BurstMessage]) -> Iterator[None]:
        """The next heartbeat reports the progress to recovery."""
        progress, number = self._replica.progress, DELIVERY_QUEUES.index(queue)
        queued_times = [message.queued_at for message in messages if message.queued_at]
        progress.working_on[number] = min(queued_times, default=None)
        try:
            yield
        finally:
            progress.working_on[number] = None
        progress.consumed_up_to[number] = max([progress.consumed_up_to[number], *queued_times])
