"""One pull, from waiting for deliveries to leasing them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from tenacity import AsyncRetrying, retry_if_not_result, stop_after_delay, wait_random_exponential

from ingest.pulling.activity import Activity
from ingest.pulling.announcements import Announcements, Waiters
from ingest.pulling.handing_out import HandingOut, MayReceive, Pulled
from ingest.pulling.leasing import Leased, Leasing
from shared.actions.sandbox import Sandbox
from shared.concurrency.clock import Clock
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claims
from shared.delivery.leases import Leases
from shared.model.pull import Pull
from shared.runtime.replica import Replica
from shared.store.delivering.deliveries import AttemptRecord, ClaimRow, DeliveryRef

_CALLS_AT_ONCE = 3
"""The pool's other connections stay free for webhooks."""
_LONGEST_WAIT_S = 5
"""A waiting pull searches this often by itself, since an announcement may be lost."""
_WAIT_FOR_LOCK = wait_random_exponential(multiplier=0.002, max=0.05)
_LONGEST_WAIT_FOR_LOCK_S = 2


class Puller:
    def __init__(self, replica: Replica, sandbox: Sandbox, clock: Clock) -> None:
        self._clock = clock
        bodies = BodyCache(replica.hot_pool, sandbox)
        claims = Claims(replica.hot_pool, None, bodies)
        self._leasing = Leasing(replica.hot_pool, claims, replica.timing)
        self._handing_out = HandingOut(replica, claims, bodies, clock)
        self._leases = Leases(replica, claims.targets, clock)
        self.activity = Activity(replica.hot_pool)
        self._announcements = Announcements(replica)
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._is_stopping = False

    async def pull(
        self,
        subscriber_id: str,
        wanted: Pull,
        lease_s: float,
        is_still_wanted: Callable[[], Awaitable[bool]],
        may_receive: MayReceive,
    ) -> list[Pulled]:
        """`is_still_wanted` is asked between waits, so that nothing is leased to a client that has gone."""
        ends_at = self._clock.monotonic() + wanted.wait_seconds
        lease = partial(self._lease, subscriber_id, wanted.max, lease_s)
        rows = leased.rows if (leased := await lease()) else []
        if not rows and wanted.wait_seconds:
            with self._announcements.waiting_for(subscriber_id) as waiters:
                rows = await self._wait(waiters, ends_at, lease, is_still_wanted)
        return await self._handing_out.hand_out(rows, may_receive)

    async def acknowledge(self, refs: list[DeliveryRef], error: str | None) -> list[AttemptRecord]:
        async with self._calls:
            return await self._leases.acknowledge(refs, error)

    def stop(self) -> None:
        """Ends the waiting pulls, whose clients then ask another replica."""
        self._is_stopping = True
        self._announcements.wake_all()

    async def _lease(self, subscriber_id: str, most: int, lease_s: float) -> Leased | None:
        """Returns None if the subscriber's row stays locked, as during a large edit of its pipeline.

        It does not wait for the lock in PostgreSQL, where a few such subscribers would occupy every connection that
        pulls and acks have. This replica's pulls of one subscriber take turns, so only one of them keeps trying.
        """

        async def try_once() -> Leased | None:
            async with self._calls:
                return await self._leasing.lease(subscriber_id, most, lease_s)

        ends_at = self._clock.monotonic() + _LONGEST_WAIT_FOR_LOCK_S
        async with self._turns.setdefault(subscriber_id, asyncio.Lock()):
            retrying = AsyncRetrying(
                retry=retry_if_not_result(bool),
                wait=_WAIT_FOR_LOCK,
                stop=stop_after_delay(ends_at - self._clock.monotonic()),
                retry_error_callback=lambda _: None,
            )
            return await retrying(try_once)

    async def _wait(
        self,
        waiters: Waiters,
        ends_at: float,
        lease: Callable[[], Awaitable[Leased | None]],
        is_still_wanted: Callable[[], Awaitable[bool]],
    ) -> list[ClaimRow]:
        try:
            await asyncio.wait_for(waiters.turn.acquire(), ends_at - self._clock.monotonic())
        except TimeoutError:
            return []
        try:
            while not self._is_stopping and await is_still_wanted():
                waiters.announced.clear()
                if (leased := await lease()) and (leased.rows or leased.is_over):
                    return leased.rows
                if (left_s := ends_at - self._clock.monotonic()) <= 0:
                    break
                if not leased:
                    continue
                rate_wait_s = leased.next_check_s
                with suppress(TimeoutError):
                    wait_s = min(left_s, _LONGEST_WAIT_S, rate_wait_s if rate_wait_s > 0 else left_s)
                    await asyncio.wait_for(waiters.announced.wait(), wait_s)
            return []
        finally:
            waiters.turn.release()
