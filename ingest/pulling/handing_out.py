"""Turns leased deliveries into signed bodies, by the settings that their subscriber has once those are loaded."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import nullcontext
from itertools import accumulate
from typing import NamedTuple

from shared.concurrency.clock import Clock
from shared.delivery.bodies import BodyGone, NotSendable
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claim, Claims
from shared.delivery.headers import signed_headers
from shared.delivery.records import unsent_record
from shared.delivery.reporting import report_attempts
from shared.delivery.spans import trace_attempt, with_traceparent
from shared.delivery.targets import Target
from shared.runtime.replica import Replica
from shared.store.configuration.subscribers import get_subscriber_versions
from shared.store.delivering.deliveries import ClaimRow, DeliveryRef, record_attempts

_MOST_BYTES = 8 * 2**20
_MOST_LOADS = 3
_BYTES_BETWEEN_PAUSES = 2**19


class Pulled(NamedTuple):
    ref: DeliveryRef
    attempt: int
    headers: dict[str, str]
    query: str
    data: bytes
    own_headers: Collection[str]
    """The names of the subscriber's own, by the settings that this delivery was signed with."""


class HandingOut:
    def __init__(self, replica: Replica, claims: Claims, bodies: BodyCache, clock: Clock) -> None:
        self._replica, self._claims, self._bodies, self._clock = replica, claims, bodies, clock

    async def hand_out(self, subscriber_id: str, rows: list[ClaimRow]) -> list[Pulled]:
        """Bodies may wait long for the sandbox. A mask, a secret or a pause that is saved meanwhile holds for them."""
        for _ in range(_MOST_LOADS):
            if not (loaded := await self._load(await self._claims.prepare(rows))):
                return []
            if not (latest := await self._target_if_pulling(subscriber_id)):
                break
            if latest.actions_versions == loaded[0].target.actions_versions:
                return [self._signed(claim, latest) async for claim in _with_pauses(loaded)]
            job_ids = {claim.ref.job_id for claim in loaded}
            rows = [row._replace(subscriber_version=latest.version) for row in rows if row.job_id in job_ids]
        await self._claims.hold([claim.ref for claim in loaded])
        return []

    async def _load(self, claims: list[Claim]) -> list[Claim]:
        """Returns the claims whose bodies now have their data. Those that do not fit one answer are held again."""
        self._claims.forget(claim.ref for claim in claims)
        fitting = sum(total <= _MOST_BYTES for total in accumulate(claim.body.size_bytes for claim in claims)) or 1
        if surplus := claims[fitting:]:
            await self._claims.hold([claim.ref for claim in surplus])
        loaded, unsent = [], []
        async for claim in _with_pauses(claims[:fitting]):
            try:
                async with claim.loading(self._bodies) or nullcontext(claim.body) as body:
                    claim.body = body
                loaded.append(claim)
            except BodyGone:
                continue
            except NotSendable as cause:
                unsent.append(unsent_record(claim, cause, self._clock.time()))
                if tracer := self._replica.tracer:
                    trace_attempt(tracer, claim.body.traceparent, claim.target, unsent[-1])
        if unsent:
            await record_attempts(self._replica.hot_pool, unsent)
            report_attempts(unsent, self._replica.traffic, self._replica.outcomes)
        return loaded

    async def _target_if_pulling(self, subscriber_id: str) -> Target | None:
        versions = await get_subscriber_versions(self._replica.hot_pool.retrying(), [subscriber_id])
        if not (target := (await self._claims.targets.get(versions)).get(subscriber_id)) or target.error:
            return None
        settings = target.settings
        return target if settings.pull and not (settings.paused or settings.disabled) else None

    def _signed(self, claim: Claim, target: Target) -> Pulled:
        body = with_traceparent(claim, claim.body) if self._replica.tracer else claim.body
        assert body.data is not None
        headers = signed_headers(target, body, self._clock.time())
        return Pulled(claim.ref, claim.attempts + 1, headers, body.query, body.data, target.headers.keys())


async def _with_pauses(claims: list[Claim]) -> AsyncIterator[Claim]:
    """This event loop also receives the webhooks."""
    size_bytes = 0
    for claim in claims:
        yield claim
        if (size_bytes := size_bytes + claim.body.size_bytes + 2**12) > _BYTES_BETWEEN_PAUSES:
            size_bytes = 0
            await asyncio.sleep(0)
