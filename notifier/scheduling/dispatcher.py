"""Starts each claimed delivery when its subscriber's window has a free slot, and holds those that would wait long."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from math import inf

import structlog

from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.window import MOST_IN_FLIGHT, ConcurrencyWindow, weight
from shared.concurrency.clock import Clock
from shared.delivery.claims import Claim
from shared.delivery.policy.outages import HealthChange
from shared.store.delivering.deliveries import DeliveryRef
from shared.timing import Timing

Deliver = Callable[[Claim, ConcurrencyWindow], Awaitable[HealthChange | None]]
Hold = Callable[[list[DeliveryRef]], None]
log = structlog.get_logger()

_MOST_WAITING = 2000
_IDLE_WINDOW_LIFE_S = 60
_LIVE_TRAFFIC_MEMORY_S = 1


class Dispatcher:
    def __init__(self, deliver: Deliver, hold: Hold, schedule: ReleaseSchedule, clock: Clock, timing: Timing) -> None:
        self._deliver, self._hold, self._schedule, self._clock, self._timing = deliver, hold, schedule, clock, timing
        self._windows: defaultdict[str, ConcurrencyWindow] = defaultdict(ConcurrencyWindow)
        self._waiting_ids: set[str] = set()
        """The subscribers whose windows have claims waiting."""
        self._tasks: dict[int, asyncio.Task[None]] = {}
        """By the identity of their claims. `spawn` would cost each attempt one more callback of the event loop."""
        self.in_flight = 0
        self._unproven = 0
        self._one_ended = asyncio.Event()
        self._pruned_at, self._live_at = clock.monotonic(), -inf

    async def until_not_full(self) -> None:
        while self.in_flight >= MOST_IN_FLIGHT:
            await self._until_one_ends()

    def free_slots(self, subscriber_id: str, promised: int = 0) -> int:
        """`promised` counts requests that are about to start for other subscribers."""
        window = self._windows.get(subscriber_id) or ConcurrencyWindow()
        return window.free_slots(self.in_flight + promised, self._unproven)

    @property
    def has_live_traffic(self) -> bool:
        """Whether deliveries have just come from the queue, and not out of a hold."""
        return self._clock.monotonic() - self._live_at < _LIVE_TRAFFIC_MEMORY_S

    def add_live(self, claims: Iterable[Claim]) -> None:
        self._live_at = self._clock.monotonic()
        self.add(claims)

    def add(self, claims: Iterable[Claim]) -> None:
        now = self._clock.monotonic()
        for claim in claims:
            window = self._windows[claim.target.id]
            window.max_concurrency, window.used_at = claim.target.settings.max_concurrency, now
            if not window.waiting and self._admits(window, claim):
                self._start(window, claim)
            elif claim.not_before:  # If it waited, it would start too close to the next under its rate limit.
                self._hold([claim.ref])
            else:
                claim.waiting_since = now
                window.waiting.append(claim)
                self._waiting_ids.add(claim.target.id)
        while sum(len(self._windows[id_].waiting) for id_ in self._waiting_ids) > _MOST_WAITING:
            self._hold_waiting(max(self._waiting_ids, key=lambda id_: len(self._windows[id_].waiting)))

    async def tidy(self) -> None:
        """Holds the claims that have waited too long, and forgets idle windows."""
        now = self._clock.monotonic()
        for id_ in list(self._waiting_ids):
            if now - self._windows[id_].waiting[0].waiting_since > self._timing.longest_wait_for_slot_s:
                self._hold_waiting(id_)
        if now - self._pruned_at > _IDLE_WINDOW_LIFE_S:
            for id_, window in list(self._windows.items()):
                if window.used_at < self._pruned_at and not (
                    window.used_slots or window.waiting or window.health.streak
                ):
                    del self._windows[id_]
            self._pruned_at = now

    async def stop(self) -> None:
        for id_ in list(self._waiting_ids):
            self._hold_waiting(id_)
        while self.in_flight:
            await self._until_one_ends()

    async def _until_one_ends(self) -> None:
        self._one_ended.clear()
        await self._one_ended.wait()

    def _hold_waiting(self, subscriber_id: str) -> None:
        waiting = self._windows[subscriber_id].waiting
        self._hold([claim.ref for claim in waiting])
        waiting.clear()
        self._waiting_ids.discard(subscriber_id)
        self._schedule.overflowing.add(subscriber_id)

    def _admits(self, window: ConcurrencyWindow, claim: Claim) -> bool:
        return window.admits(weight(claim), self.in_flight, self._unproven)

    def _start(self, window: ConcurrencyWindow, claim: Claim) -> None:
        window.used_slots += weight(claim)
        self.in_flight += 1
        self._unproven += (is_unproven := window.is_unproven)
        self._tasks[id(claim)] = asyncio.get_running_loop().create_task(self._run(window, claim, is_unproven))

    async def _run(self, window: ConcurrencyWindow, claim: Claim, is_unproven: bool) -> None:
        try:
            if claim.not_before:
                await self._clock.sleep(claim.not_before - self._clock.monotonic())
            if await self._deliver(claim, window) in ("down", "disabled") and window.waiting:
                self._hold_waiting(claim.target.id)
        except Exception:
            log.exception("an attempt failed unexpectedly")
        finally:
            del self._tasks[id(claim)]
            window.used_slots -= weight(claim)
            self.in_flight -= 1
            self._unproven -= is_unproven
            self._one_ended.set()
            while window.waiting and self._admits(window, window.waiting[0]):
                self._start(window, window.waiting.popleft())
            if not window.waiting:
                self._waiting_ids.discard(claim.target.id)
