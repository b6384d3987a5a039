"""One attempt at one delivery, from its body to its record."""

from __future__ import annotations

import random
import time
from math import inf

from notifier.bodies import BodyCache, NotSendable
from notifier.claims import Claim, Claims
from notifier.destinations.base import Destination
from notifier.policy.attempts import Result
from notifier.policy.outages import HealthChange, judge_health
from notifier.policy.retries import NextState, next_state
from notifier.recorder import Recorder
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.window import ConcurrencyWindow
from shared.concurrency.clock import Clock
from shared.timing import Timing

_LONGEST_STAGGER_S = 3


class Deliverer:
    def __init__(
        self,
        claims: Claims,
        bodies: BodyCache,
        destination: Destination,
        recorder: Recorder,
        schedule: ReleaseSchedule,
        clock: Clock,
        timing: Timing,
    ) -> None:
        self._claims, self._bodies, self._destination, self._recorder = claims, bodies, destination, recorder
        self._schedule, self._clock, self._timing = schedule, clock, timing

    async def deliver(self, claim: Claim, window: ConcurrencyWindow) -> HealthChange | None:
        """Sends the body, judges the subscriber, decides the delivery's next state, and has all of that recorded."""
        target = claim.target
        try:
            result = await self._send(claim)
        except NotSendable as cause:  # No request was made, so there is nothing to judge the subscriber by.
            result = Result("rejected", time.time(), 0, f"Not sent: {cause}")
            self._recorder.add(claim, result, NextState("failed", claim.failures), None)
            return None
        except BaseException:
            self._claims.forget([claim.ref])
            raise
        if result.response:
            result = result._replace(response=target.echoes.blank(result.response))

        window.adapt(is_available=result.kind != "unavailable")
        window.streak, change = judge_health(window.streak, result, claim.kind, self._clock.monotonic(), self._timing)
        if not result.was_answered and not window.extra_slots:
            # Requests that timed out together must not all be followed by new ones in the same instant.
            self._schedule.defer(target.id, random.random() * min(result.duration_ms / 1000 / 5, _LONGEST_STAGGER_S))

        # A subscriber that is down is probed with its held deliveries, so this one must fall due soon, and be held.
        longest_backoff_s = self._timing.longest_probe_interval_s if change == "down" else inf
        following = next_state(result, target.schedule, claim.failures, claim.kind, longest_backoff_s=longest_backoff_s)
        self._recorder.add(claim, result, following, change)
        return change

    async def _send(self, claim: Claim) -> Result:
        target, body = claim.target, claim.body
        if target.error:
            raise NotSendable(target.error)
        if (masks := target.history.late_masks(body.pipeline_version, body.split_version)) or claim.elements:
            loading = self._bodies.tailored(body, masks, claim.elements)
        elif body.data is None:
            loading = self._bodies.with_data(body)
        else:
            return await self._destination.send(target, body)
        async with loading as loaded:
            return await self._destination.send(target, loaded)
