"""One pull, from waiting for deliveries to their signed bodies."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import nullcontext, suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakValueDictionary

from tenacity import AsyncRetrying, retry_if_not_result, stop_after_delay, wait_random_exponential

from ingest.pulling.announcements import Announcements, Waiters
from ingest.pulling.leasing import Leased, Leasing
from shared.actions.sandbox import Sandbox
from shared.concurrency.clock import Clock
from shared.delivery.bodies import BodyGone, NotSendable
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claim, Claims
from shared.delivery.headers import signed_headers
from shared.delivery.leases import Leases
from shared.delivery.records import unsent_record
from shared.delivery.reporting import report_attempts
from shared.delivery.spans import trace_attempt, with_traceparent
from shared.model.pull import Pull
from shared.runtime.replica import Replica
from shared.store.configuration.subscribers import get_subscriber_versions
from shared.store.delivering.deliveries import AttemptRecord, ClaimRow, DeliveryRef, record_attempts

_MOST_BYTES = 8 * 2**20
_MOST_LOADS = 3
_CALLS_AT_ONCE = 3
"""The pool's other connections stay free for webhooks."""
LONGEST_WAIT_S = 5
"""A waiting pull searches this often by itself, since an announcement may be lost."""
_WAIT_FOR_LOCK = wait_random_exponential(multiplier=0.002, max=0.05)
_LONGEST_WAIT_FOR_LOCK_S = 2
_BYTES_BETWEEN_PAUSES = 2**19


class Pulled(NamedTuple):
    ref: DeliveryRef
    attempt: int
    headers: dict[str, str]
    query: str
    data: bytes
    own_headers: Collection[str]
    """The names of the subscriber's own, by the settings that this delivery was signed with."""


class Puller:
    def __init__(self, replica: Replica, sandbox: Sandbox, clock: Clock) -> None:
        self._replica, self._clock = replica, clock
        self._bodies = BodyCache(replica.hot_pool, sandbox)
        self._claims = Claims(replica.hot_pool, None, self._bodies)
        self._leasing = Leasing(replica.hot_pool, self._claims, replica.timing)
        self._leases = Leases(replica, self._claims.targets, clock)
        self._announcements = Announcements(replica)
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._is_stopping = False

    async def pull(
        self, subscriber_id: str, wanted: Pull, lease_s: float, is_still_wanted: Callable[[], Awaitable[bool]]
    ) -> list[Pulled]:
        """`is_still_wanted` is asked between waits, so that nothing is leased to a client that has gone."""
        ends_at = self._clock.monotonic() + wanted.wait_seconds
        lease = partial(self._lease, subscriber_id, wanted.max, lease_s)
        rows = leased.rows if (leased := await lease()) else []
        if not rows and wanted.wait_seconds:
            with self._announcements.waiting_for(subscriber_id) as waiters:
                rows = await self._wait(waiters, ends_at, lease, is_still_wanted)
        return await self._hand_out_with_latest_masks(subscriber_id, rows)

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

        async with self._turns.setdefault(subscriber_id, asyncio.Lock()):
            retrying = AsyncRetrying(
                retry=retry_if_not_result(bool),
                wait=_WAIT_FOR_LOCK,
                stop=stop_after_delay(_LONGEST_WAIT_FOR_LOCK_S),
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
                    wait_s = min(left_s, LONGEST_WAIT_S, rate_wait_s if rate_wait_s > 0 else left_s)
                    await asyncio.wait_for(waiters.announced.wait(), wait_s)
            return []
        finally:
            waiters.turn.release()

    async def _hand_out_with_latest_masks(self, subscriber_id: str, rows: list[ClaimRow]) -> list[Pulled]:
        """Bodies may wait long for the sandbox. If actions are saved meanwhile, the bodies are made again."""
        for _ in range(_MOST_LOADS):
            claims = await self._claims.prepare(rows)
            if not (pulled := await self._hand_out(claims)):
                return []
            versions = await get_subscriber_versions(self._replica.hot_pool.retrying(), [subscriber_id])
            if not (latest := (await self._claims.targets.get(versions)).get(subscriber_id)):
                return []
            if latest.actions_versions == claims[0].target.actions_versions:
                return pulled
            job_ids = {each.ref.job_id for each in pulled}
            rows = [row._replace(subscriber_version=latest.version) for row in rows if row.job_id in job_ids]
        await self._claims.hold([each.ref for each in pulled])
        return []

    async def _hand_out(self, claims: list[Claim]) -> list[Pulled]:
        self._claims.forget(claim.ref for claim in claims)
        fitting = sum(total <= _MOST_BYTES for total in accumulate(claim.body.size_bytes for claim in claims)) or 1
        if surplus := claims[fitting:]:
            await self._claims.hold([claim.ref for claim in surplus])
        pulled, unsent, signed_bytes, tracer = [], [], 0, self._replica.tracer
        for claim in claims[:fitting]:
            try:
                async with claim.loading(self._bodies) or nullcontext(claim.body) as body:
                    assert body.data is not None
                    headers = signed_headers(
                        claim.target, with_traceparent(claim, body) if tracer else body, self._clock.time()
                    )
                    own_headers = claim.target.headers.keys()
                    pulled.append(Pulled(claim.ref, claim.attempts + 1, headers, body.query, body.data, own_headers))
            except BodyGone:
                continue
            except NotSendable as cause:
                unsent.append(unsent_record(claim, cause, self._clock.time()))
                if tracer:
                    trace_attempt(tracer, claim.body.traceparent, claim.target, unsent[-1])
            if (signed_bytes := signed_bytes + claim.body.size_bytes + 2**12) > _BYTES_BETWEEN_PAUSES:
                signed_bytes = 0
                await asyncio.sleep(0)  # This event loop also receives the webhooks.
        if unsent:
            await record_attempts(self._replica.hot_pool, unsent)
            report_attempts(unsent, self._replica.traffic, self._replica.outcomes)
        return pulled
