"""The one loop that releases held deliveries, as fast as each subscriber can take them.

It claims them straight from the database. If they went through the queue, they could arrive together, and break the
limit that they waited for.
"""

from __future__ import annotations

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import structlog

from notifier.scheduling.backlog_cleaner import BacklogCleaner
from notifier.scheduling.dispatcher import Dispatcher
from notifier.scheduling.key_scans import KeyScans
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.window import MOST_IN_FLIGHT
from shared.concurrency.clock import Clock
from shared.delivery.claims import Claims
from shared.delivery.policy.releases import Release, candidates_wanted, choose, next_check_s
from shared.model.limits import RATE_LOOKAHEAD_S, SubscriberLimits
from shared.store.database import Database, DatabaseUnavailable, Session
from shared.store.delivering import holds
from shared.store.delivering.deliveries import DeliveryRef
from shared.store.delivering.holds import Candidate, CandidateSearch
from shared.timing import Timing

log = structlog.get_logger()


class _RoundSize(NamedTuple):
    subscribers: int
    deliveries_each: int


# A round is smaller while live traffic flows, or other pipelines wait for the next.
_ROUND = _RoundSize(100, MOST_IN_FLIGHT)
_SHARED_ROUND = _RoundSize(8, 16)
_PAUSE_PER_REPLAYED_S = 0.001
"""Applies while live traffic flows, so that replays then send at most 1,000 deliveries a second."""
_MOST_PROMISED_EACH = 8
_FIRST_LOCK_WAIT_S = 0.002


class Releaser:
    def __init__(
        self,
        database: Database,
        claims: Claims,
        dispatcher: Dispatcher,
        schedule: ReleaseSchedule,
        cleaner: BacklogCleaner,
        announce: Callable[[list[str]], None],
        clock: Clock,
        timing: Timing,
    ) -> None:
        """`announce` takes the subscribers that pull, whose deliveries ingest releases as they are asked for."""
        self._announce = announce
        self._database, self._claims, self._dispatcher = database, claims, dispatcher
        self._schedule, self._clock, self._timing = schedule, clock, timing
        self._cleaner, self._key_scans = cleaner, KeyScans(schedule, clock)
        self._lock_waits_s: dict[str, float] = {}
        self._working = asyncio.Lock()
        self._replays_due_at = 0.0

    async def run(self) -> None:
        while True:
            subscriber_ids = await self._schedule.take(self._round_size().subscribers)
            try:
                async with self._working:
                    await self.release([id_ for id_ in subscriber_ids if self._dispatcher.free_slots(id_) > 0])
            except DatabaseUnavailable:
                await self._clock.sleep(self._timing.release_scan_interval_s)
            except Exception:
                log.exception("release failed")

    async def scan(self) -> None:
        """Finds what no event on this replica announces: a resume, a replay, a probe, or a rescued claim."""
        lookahead_s = self._timing.release_scan_interval_s + RATE_LOOKAHEAD_S / 2
        pipeline_ids = await holds.find_releasable_subscribers(self._database, lookahead_s)
        self._schedule.note_pipelines(pipeline_ids)
        resting_ids = self._key_scans.resting()
        self._schedule.add(id_ for id_ in pipeline_ids if id_ not in resting_ids)

    async def stop(self) -> None:
        """Waits for the present round, and lets no other begin."""
        await self._working.acquire()

    async def release(self, subscriber_ids: list[str]) -> None:
        """One round: locks the subscribers, claims what their limits allow, and starts those deliveries."""
        if not subscriber_ids:
            return
        async with self._database.transaction() as session:
            all_limits = await holds.lock_limits(session, subscriber_ids)
            locked_at = self._clock.monotonic()
            releases = await self._choose(session, [limits for limits in all_limits if not limits.pull])
            pullable_ids = await _pullable(session, pulling := [limits for limits in all_limits if limits.pull])
            refs = [DeliveryRef(*key, each.candidate.state_version) for key, each in releases.items()]
            rows = await self._claims.claim(session, refs, are_released=True) if refs else []
        self._retry_locked(subscriber_ids, {limits.subscriber_id for limits in all_limits})
        if pulling:
            self._announce(pullable_ids)
            self._schedule.changed.difference_update(limits.subscriber_id for limits in pulling)
            self._schedule.overflowing.difference_update(limits.subscriber_id for limits in pulling)
        claims = await self._claims.prepare(rows, locked_at)
        for claim in claims:
            release = releases[claim.ref.job_id, claim.ref.subscriber_id]
            claim.kind = release.kind
            if release.start_at:
                claim.not_before = locked_at + release.start_at - all_limits[0].now
        self._dispatcher.add(claims)
        if ending_ids := [limits.subscriber_id for limits in all_limits if limits.disabled_or_deleted]:
            self._cleaner.schedule.note_pipelines({id_: self._schedule.pipeline_of(id_) for id_ in ending_ids})
            self._cleaner.schedule.add(ending_ids)
            self._schedule.changed.difference_update(ending_ids)

    def _retry_locked(self, subscriber_ids: list[str], won_ids: set[str]) -> None:
        """Checks those whose rows were locked again soon, since another notifier's round is short."""
        for id_ in subscriber_ids:
            delay_s = 2 * self._lock_waits_s.pop(id_, _FIRST_LOCK_WAIT_S / 2)
            if id_ not in won_ids and delay_s < self._timing.release_scan_interval_s:
                self._lock_waits_s[id_] = delay_s
                self._schedule.defer(id_, delay_s)

    def _round_size(self) -> _RoundSize:
        return _SHARED_ROUND if self._dispatcher.has_live_traffic or self._schedule.is_shared else _ROUND

    async def _choose(self, session: Session, all_limits: list[SubscriberLimits]) -> dict[tuple[str, str], Release]:
        """Returns the releases by job and subscriber, and schedules each subscriber's next check."""
        searches, free_slots, promised = dict[str, CandidateSearch](), {}, 0
        for limits in all_limits:
            id_ = limits.subscriber_id
            free_slots[id_] = min(self._dispatcher.free_slots(id_, promised), self._round_size().deliveries_each)
            if wanted := candidates_wanted(limits, free_slots[id_]):
                searches[id_] = CandidateSearch(id_, wanted, self._key_scans.begin_query(id_))
                promised += min(wanted, _MOST_PROMISED_EACH)
        found: defaultdict[str, list[Candidate]] = defaultdict(list)
        if searches:
            any_down = any(limits.down_since for limits in all_limits)
            for candidate in await holds.find_candidates(session, list(searches.values()), any_down=any_down):
                found[candidate.subscriber_id].append(candidate)

        releases: dict[tuple[str, str], Release] = {}
        moved = []
        for limits in all_limits:
            id_, candidates = limits.subscriber_id, found[limits.subscriber_id]
            has_more = id_ in searches and len(candidates) == searches[id_].wanted
            stopped_at = candidates.pop().order_key if candidates and candidates[-1].is_scan_cursor else None
            slots = min(free_slots[id_], self._dispatcher.free_slots(id_, len(releases)))
            chosen, after = choose(limits, candidates, slots, self._timing, random.uniform(-1, 1))
            releases.update({(each.candidate.job_id, id_): each for each in chosen})
            if after != limits:
                moved.append(after)
            if stopped_at is not None and len(chosen) == len(candidates):
                self._key_scans.stopped(id_, stopped_at)
            elif id_ in searches:
                self._note_progress(id_, candidates, chosen, has_more=has_more)
            self._defer(id_, max(next_check_s(after, len(chosen)), self._replay_pause_s(chosen)))
        if moved:
            await holds.save_next_probe_and_start(session, moved)
        return releases

    def _defer(self, subscriber_id: str, delay_s: float) -> None:
        """A delay is cut to the scan's interval, since settings may change meanwhile. The scan ends a longer wait."""
        if delay_s > 0:
            longest_s = self._timing.release_scan_interval_s
            self._schedule.defer(subscriber_id, min(delay_s, longest_s), wake=delay_s <= longest_s)

    def _replay_pause_s(self, chosen: list[Release]) -> float:
        replayed = sum(each.candidate.is_replayed for each in chosen)
        if not replayed or not self._dispatcher.has_live_traffic:
            return 0
        now = self._clock.monotonic()
        self._replays_due_at = max(now, self._replays_due_at) + replayed * _PAUSE_PER_REPLAYED_S
        return self._replays_due_at - now

    def _note_progress(self, id_: str, candidates: list[Candidate], chosen: list[Release], *, has_more: bool) -> None:
        # Replayed deliveries come last, so no live one is held once the candidates reach them.
        if not has_more or candidates[-1].is_replayed:
            self._schedule.overflowing.discard(id_)
        if has_more and len(chosen) == len(candidates):
            self._schedule.add([id_])
        if has_more or len(chosen) < len(candidates):
            if chosen and (key := chosen[-1].candidate.order_key) is not None:
                self._key_scans.served(id_, key)
        else:
            self._key_scans.reached_end(id_)


async def _pullable(session: Session, pulling: list[SubscriberLimits]) -> list[str]:
    """Returns the subscribers for which a pull might get something now."""
    by_id = {limits.subscriber_id: limits for limits in pulling if limits.allowance(1)}
    found = (
        await holds.find_candidates(session, [CandidateSearch(id_, 1) for id_ in by_id], any_down=False)
        if by_id
        else []
    )
    return [each.subscriber_id for each in found if by_id[each.subscriber_id].allowance(1, each.sending)]
