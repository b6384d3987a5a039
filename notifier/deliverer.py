"""One attempt at one delivery, from its body to its record."""

from __future__ import annotations

import random
from contextlib import AbstractAsyncContextManager
from math import inf

from notifier.destinations.base import Destination
from notifier.recorder import Recorder
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.window import ConcurrencyWindow
from shared.concurrency.clock import Clock
from shared.delivery.bodies import BodyGone, NotSendable, OutgoingBody
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claim, Claims
from shared.delivery.policy.attempts import AttemptResult
from shared.delivery.policy.outages import HealthChange, judge_health
from shared.delivery.policy.retries import NextState, next_state, quiet_asked_s
from shared.delivery.spans import with_traceparent
from shared.runtime.lease import Lease
from shared.timing import Timing

_LONGEST_STAGGER_S = 3
_QUIET_UNTIL_STORED_S = 0.5


class _NotNow(Exception):
    """The delivery may not be sent at this moment, and is to be held."""


class Deliverer:
    def __init__(
        self,
        claims: Claims,
        bodies: BodyCache,
        destination: Destination,
        recorder: Recorder,
        schedule: ReleaseSchedule,
        lease: Lease,
        clock: Clock,
        timing: Timing,
        *,
        is_tracing: bool = False,
    ) -> None:
        self._claims, self._bodies, self._destination, self._recorder = claims, bodies, destination, recorder
        self._schedule, self._lease, self._clock, self._timing = schedule, lease, clock, timing
        self._is_tracing = is_tracing

    async def deliver(self, claim: Claim, window: ConcurrencyWindow) -> HealthChange | None:
        """Sends the body, judges the subscriber, decides the delivery's next state, and has all of that recorded."""
        target = claim.target
        try:
            if loading := claim.loading(self._bodies):
                result = await self._load_and_send(claim, window, loading)
            else:
                result = await self._send_if_allowed(claim, window, claim.body)
        except _NotNow:
            self._recorder.hold([claim.ref])
            return None
        except BodyGone:
            self._claims.forget([claim.ref])
            return None
        except NotSendable as cause:  # No request was made, so there is nothing to judge the subscriber by.
            result = cause.result(self._clock.time())
            self._recorder.add(claim, result, NextState("failed", claim.failures), None)
            return None
        except BaseException:
            self._claims.forget([claim.ref])
            raise
        now, quiet_s = self._clock.monotonic(), quiet_asked_s(result, target.retry_schedule)
        window.adapt(is_available=result.kind != "unavailable", duration_s=result.duration_ms / 1000)
        window.health, change = judge_health(
            window.health, result, claim.kind, now, self._timing, is_untried=not claim.is_tried
        )
        if quiet_s:
            window.quiet_until = now + min(quiet_s, _QUIET_UNTIL_STORED_S)
        if not result.was_answered and not window.extra_slots:
            # Requests that timed out together must not all be followed by new ones in the same instant.
            self._schedule.defer(target.id, random.random() * min(result.duration_ms / 1000 / 5, _LONGEST_STAGGER_S))

        # A subscriber that is down is probed with its held deliveries, so this one must fall due soon, and be held.
        longest_backoff_s = self._timing.longest_probe_interval_s if change == "down" else inf
        following = next_state(
            result,
            target.retry_schedule,
            claim.failures,
            claim.kind,
            jitter=random.uniform(-1, 1),
            longest_backoff_s=longest_backoff_s,
        )
        self._recorder.add(claim, result, following, change, quiet_s)
        return change

    async def _load_and_send(
        self, claim: Claim, window: ConcurrencyWindow, loading: AbstractAsyncContextManager[OutgoingBody]
    ) -> AttemptResult:
        async with loading as loaded:
            return await self._send_if_allowed(claim, window, loaded)

    async def _send_if_allowed(self, claim: Claim, window: ConcurrencyWindow, body: OutgoingBody) -> AttemptResult:
        # Every attempt that has not been recorded is repeated if this replica dies.
        if self._recorder.is_behind:
            await self._recorder.until_caught_up()
            if claim.not_before:  # It has missed its start time under the rate limit.
                raise _NotNow
        now = self._clock.monotonic()
        if now < window.quiet_until or not self._lease.covers(claim.claimed_at, now):
            raise _NotNow
        target, latest_versions = claim.target, self._claims.latest_versions
        if target.id in self._recorder.postponed:
            raise _NotNow
        if target.id in latest_versions and latest_versions[target.id] > target.version:
            raise _NotNow  # It was masked, paused, deleted or otherwise changed while the claim waited.
        return await self._destination.send(target, with_traceparent(claim, body) if self._is_tracing else body)
