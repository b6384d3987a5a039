"""Turns leased deliveries into signed bodies, by the settings that their subscriber has once those are loaded."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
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
from shared.store.delivering.deliveries import ClaimRow, DeliveryRef, record_attempts
from shared.store.delivering.leases import get_changes_since_lease

_MOST_BYTES = 8 * 2**20
_MOST_CHECKS = 4
_BYTES_BETWEEN_PAUSES = 2**19

MayReceive = Callable[[Collection[str]], Awaitable[bool]]
"""Takes the names of the subscriber's own headers, and audits their reveal to an admin.

Returns whether the caller is still there. Raises 401 if it has been revoked.
"""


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

    async def hand_out(self, rows: list[ClaimRow], may_receive: MayReceive) -> list[Pulled]:
        """Bodies may wait long for the sandbox. An edit, an erasure or a revocation in that time holds for them.

        The caller is checked after the settings were read, so a revoked one gets nothing that was saved later.
        That check may wait too, so the last step is to see that the settings and the leases are unchanged.
        """
        claims = await self._load(rows)
        for _ in range(_MOST_CHECKS):
            if not claims or not await self._ask_or_hold(may_receive, claims):
                return []
            target = claims[0].target
            latest, claims = await self._check_again(claims)
            if not latest:
                break
            if latest.version == target.version:
                return [self._signed(claim) async for claim in _with_pauses(claims)]
            if latest.actions_versions == target.actions_versions:
                for claim in claims:
                    claim.target = latest
            else:
                job_ids = {claim.ref.job_id for claim in claims}
                rows = [row._replace(subscriber_version=latest.version) for row in rows if row.job_id in job_ids]
                claims = await self._load(rows)
        await self._claims.hold([claim.ref for claim in claims])
        return []

    async def _load(self, rows: list[ClaimRow]) -> list[Claim]:
        """Returns the claims whose bodies now have their data. Those that do not fit one answer are held again."""
        claims = await self._claims.prepare(rows)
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

    async def _ask_or_hold(self, may_receive: MayReceive, claims: list[Claim]) -> bool:
        is_allowed = False
        try:
            is_allowed = await may_receive(claims[0].target.headers.keys())
        finally:
            if not is_allowed:
                await self._claims.hold([claim.ref for claim in claims])
        return is_allowed

    async def _check_again(self, claims: list[Claim]) -> tuple[Target | None, list[Claim]]:
        """Returns the latest target, if it may still pull, and the claims whose leases have not ended."""
        id_, refs = claims[0].target.id, [claim.ref for claim in claims]
        if not (changes := await get_changes_since_lease(self._replica.hot_pool.retrying(), refs)):
            return None, claims
        target = (await self._claims.targets.get({id_: changes.subscriber_version})).get(id_)
        ended = set(changes.ended_job_ids)
        still_leased = [claim for claim in claims if claim.ref.job_id not in ended]
        return target if target and _may_pull(target) else None, still_leased

    def _signed(self, claim: Claim) -> Pulled:
        body = with_traceparent(claim, claim.body) if self._replica.tracer else claim.body
        assert body.data is not None
        headers = signed_headers(claim.target, body, self._clock.time())
        return Pulled(claim.ref, claim.attempts + 1, headers, body.query, body.data, claim.target.headers.keys())


def _may_pull(target: Target) -> bool:
    return target.settings.pull and not (target.error or target.settings.paused or target.settings.disabled)


async def _with_pauses(claims: list[Claim]) -> AsyncIterator[Claim]:
    """This event loop also receives the webhooks."""
    size_bytes = 0
    for claim in claims:
        yield claim
        if (size_bytes := size_bytes + claim.body.size_bytes + 2**12) > _BYTES_BETWEEN_PAUSES:
            size_bytes = 0
            await asyncio.sleep(0)
