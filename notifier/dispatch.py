"""Starts each claimed delivery when its subscriber's lane has room, and gives back what would have to wait."""

from __future__ import annotations

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Iterable

from prometheus_client import Gauge

from notifier.claims import Claim, Claims
from notifier.health import Run
from notifier.lanes import MOST_IN_FLIGHT, Lane, places
from notifier.recording import Change, Recorder, Report
from notifier.retries import Following, what_follows
from notifier.sending import MAX_RESPONSE_BYTES, Answer, Sender
from notifier.wakeups import Wakeups
from shared.runtime.tasks import spawn

_LONGEST_WAIT_S = 1
_LONGEST_REST_S = 3
_MOST_WAITING = 2000
_FORGET_IDLE_LANE_S = 60
_IN_FLIGHT = Gauge("fanpost_attempts_in_flight", "Requests to subscribers that have not ended.")


class Dispatcher:
    def __init__(self, claims: Claims, sender: Sender, recorder: Recorder, wakeups: Wakeups) -> None:
        self._claims, self._sender, self._recorder, self._wakeups = claims, sender, recorder, wakeups
        self._lanes: defaultdict[str, Lane] = defaultdict(Lane)
        self._queuing: set[str] = set()
        self._in_flight = self._on_trust = 0
        self._ended = asyncio.Event()
        self._tidied_at, self._live_at = time.monotonic(), 0.0
        self.crowded: set[str] = set()
        """Subscribers that overflowed their lane. New deliveries join their held ones until those are gone."""
        _IN_FLIGHT.set_function(lambda: self._in_flight)

    async def room(self) -> None:
        while self._in_flight >= MOST_IN_FLIGHT:
            await self._next_ending()

    def room_for(self, subscriber_id: str, promised: int) -> int:
        return (self._lanes.get(subscriber_id) or Lane()).room(self._in_flight + promised, self._on_trust)

    @property
    def has_live_traffic(self) -> bool:
        return time.monotonic() - self._live_at < 1

    def add_live(self, claims: Iterable[Claim]) -> None:
        self._live_at = time.monotonic()
        self.add(claims)

    def add(self, claims: Iterable[Claim]) -> None:
        now = time.monotonic()
        for claim in claims:
            lane = self._lanes[claim.target.id]
            lane.max_concurrency, lane.used_at = claim.target.max_concurrency, now
            if not lane.waiting and self._admits(lane, claim):
                self._start(lane, claim)
            elif claim.not_before:  # Waiting would miss its slot under the rate limit, and bunch it with the next.
                self._recorder.give_back([claim.ticket])
            else:
                claim.waiting_since = now
                lane.waiting.append(claim)
                self._queuing.add(claim.target.id)
        while sum(len(self._lanes[id_].waiting) for id_ in self._queuing) > _MOST_WAITING:
            self._give_back(max(self._queuing, key=lambda id_: len(self._lanes[id_].waiting)))

    async def give_back_stragglers(self) -> None:
        now = time.monotonic()
        for id_ in list(self._queuing):
            if now - self._lanes[id_].waiting[0].waiting_since > _LONGEST_WAIT_S:
                self._give_back(id_)
        if now - self._tidied_at > _FORGET_IDLE_LANE_S:
            for id_, lane in list(self._lanes.items()):
                if lane.used_at < self._tidied_at and not (lane.in_flight or lane.waiting or lane.run):
                    del self._lanes[id_]
            self._tidied_at = now

    async def stop(self) -> None:
        for id_ in list(self._queuing):
            self._give_back(id_)
        while self._in_flight:
            await self._next_ending()

    async def _next_ending(self) -> None:
        self._ended.clear()
        await self._ended.wait()

    def _give_back(self, subscriber_id: str) -> None:
        waiting = self._lanes[subscriber_id].waiting
        self._recorder.give_back([claim.ticket for claim in waiting])
        waiting.clear()
        self._queuing.discard(subscriber_id)
        self.crowded.add(subscriber_id)

    def _admits(self, lane: Lane, claim: Claim) -> bool:
        return lane.admits(places(claim), self._in_flight, self._on_trust)

    def _start(self, lane: Lane, claim: Claim) -> None:
        lane.in_flight += places(claim)
        self._in_flight += 1
        self._on_trust += (on_trust := lane.is_on_trust)
        spawn(self._deliver(lane, claim, on_trust))

    async def _deliver(self, lane: Lane, claim: Claim, on_trust: bool) -> None:
        target = claim.target
        try:
            if claim.not_before:
                await asyncio.sleep(claim.not_before - time.monotonic())
            answer = await self._send(claim)
            if isinstance(answer, str):  # No request was made, so it says nothing of the subscriber.
                answer, change, following = (
                    Answer(time.time(), 0, None, answer),
                    None,
                    Following("failed", claim.failures),
                )
            else:
                change = _judge(lane, claim, answer)
                following = what_follows(
                    answer, target.schedule, claim.failures, claim.purpose, went_down=change == "down"
                )
            if answer.body:
                answer = answer._replace(
                    body=target.echoes.blank(answer.body, is_cut=len(answer.body) >= MAX_RESPONSE_BYTES)
                )
            if answer.status is None and not lane.earned:
                # Requests that timed out together must not all be followed by new ones in the same instant.
                self._wakeups.snooze(target.id, random.random() * min(answer.duration_ms / 1000 / 5, _LONGEST_REST_S))
            wakes = claim.purpose != "direct" or target.id in self.crowded
            self._recorder.add(
                Report(claim.ticket, claim.attempts + 1, target, answer, following, change, wakes, claim.elements)
            )
            if lane.waiting and change in ("down", "disabled"):
                self._give_back(target.id)
        except BaseException:
            self._claims.close([claim.ticket])  # It is then given back as forgotten.
            raise
        finally:
            lane.in_flight -= places(claim)
            self._in_flight -= 1
            self._on_trust -= on_trust
            self._ended.set()
            while lane.waiting and self._admits(lane, lane.waiting[0]):
                self._start(lane, lane.waiting.popleft())
            if not lane.waiting:
                self._queuing.discard(target.id)

    async def _send(self, claim: Claim) -> Answer | str:
        """Returns the subscriber's answer, or why nothing could be sent."""
        target, parcel = claim.target, claim.parcel
        if (masks := target.masks.since(parcel.pipeline_version)) or claim.elements:
            async with self._claims.parcels.tailored(parcel, masks, claim.elements) as own:
                return own if isinstance(own, str) else await self._sender.post(target, own, own.body or b"")
        if parcel.body is not None:
            return await self._sender.post(target, parcel, parcel.body)
        async with self._claims.parcels.borrow(parcel) as body:
            return await self._sender.post(target, parcel, body)


def _judge(lane: Lane, claim: Claim, answer: Answer) -> Change | None:
    """What this answer says of the subscriber."""
    trouble, known_down = answer.is_trouble, claim.purpose in ("probe", "last try")
    lane.note_answer(healthy=not trouble)
    if not trouble:
        run, lane.run = lane.run, None
        return "disabled" if answer.status == 410 else "up" if known_down or (run and run.tripped) else None
    if known_down:
        return None
    now, duration_s = time.monotonic(), answer.duration_ms / 1000
    lane.run = lane.run or Run(began_at=now - duration_s)
    return "down" if lane.run.extend(now, duration_s) else None
