"""The one loop that releases held deliveries, as fast as each subscriber can take them.

It claims them straight from the database. By way of the queue they could bunch up, and break the limit they waited for.
"""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict

import structlog

from notifier.claims import Claims, Ticket
from notifier.dispatch import Dispatcher
from notifier.holds import Candidate, Gate, Release, candidates_wanted, choose, quiet_s
from notifier.lanes import MOST_IN_FLIGHT
from notifier.wakeups import Wakeups
from shared.runtime.replica import Replica
from shared.store.database import DatabaseUnavailable, Session, columns

log = structlog.get_logger()

# Subscribers in a round, and deliveries for each. Live traffic waits for a round's work, so beside it rounds are small.
_ROUND = (100, MOST_IN_FLIGHT)
_ROUND_BESIDE_LIVE_TRAFFIC = (8, 16)
_PAUSE_PER_REPLAYED_S = 0.001
"""Beside live traffic, it leaves replays about a third of the CPU."""
_ENDED_PER_ROUND = 1000
_LONGEST_SNOOZE_S = 0.5  # Settings may change meanwhile. `look_for_work` ends a longer wait.
_PAUSE_IN_LONG_SEARCH_S = 0.05
_FIRST_KEY = -1


class Releaser:
    def __init__(self, replica: Replica, claims: Claims, dispatcher: Dispatcher, wakeups: Wakeups) -> None:
        self._database, self._claims, self._dispatcher, self._wakeups = replica.batches, claims, dispatcher, wakeups
        self._after_keys: dict[str, int] = {}
        """Order keys take turns: each look starts after the last key that was served."""
        self._working = asyncio.Lock()
        self._replays_due_at = 0.0

    async def run(self) -> None:
        while True:
            subscriber_ids = await self._wakeups.take(self._round()[0])
            try:
                async with self._working:
                    await self._release([id_ for id_ in subscriber_ids if self._dispatcher.room_for(id_, 0) > 0])
            except DatabaseUnavailable:
                await asyncio.sleep(_LONGEST_SNOOZE_S)
            except Exception:
                log.exception("release failed")

    async def look_for_work(self) -> None:
        """Finds what no event on this replica announces: a resume, a replay, a probe, another replica's leavings."""
        self._wakeups.add(row[0] for row in await self._database.fetch("find_releasable_subscribers"))

    async def stop(self) -> None:
        await self._working.acquire()

    def _round(self) -> tuple[int, int]:
        return _ROUND_BESIDE_LIVE_TRAFFIC if self._dispatcher.has_live_traffic else _ROUND

    async def _release(self, subscriber_ids: list[str]) -> None:
        if not subscriber_ids:
            return
        async with self._database.transaction() as session:
            gates = [Gate(*row) for row in await session.fetch("lock_gates", subscriber_ids)]
            locked_at = time.monotonic()
            releases = await self._choose(session, gates)
            rows = await self._claims.request(session, list(releases), released=True) if releases else []
        now = {gate.subscriber_id: gate.now for gate in gates}
        claims = await self._claims.take_over(rows)
        for claim in claims:
            job_id, subscriber_id, ticket = claim.ticket
            _, claim.purpose, slot_at = releases[job_id, subscriber_id, ticket - 1]
            if slot_at:
                claim.not_before = locked_at + slot_at - now[subscriber_id]
        self._dispatcher.add(claims)
        for gate in gates:
            if gate.closed and (await self._database.fetch("end_held_deliveries", gate[0], _ENDED_PER_ROUND))[0][0]:
                self._wakeups.add([gate.subscriber_id])

    async def _choose(self, session: Session, gates: list[Gate]) -> dict[Ticket, Release]:
        asks, rooms, promised = [], {}, 0
        for gate in gates:
            id_ = gate.subscriber_id
            rooms[id_] = min(self._dispatcher.room_for(id_, promised), self._round()[1])
            if wanted := candidates_wanted(gate, rooms[id_]):
                asks.append((id_, wanted, self._after_keys.get(id_, _FIRST_KEY)))
                promised += min(wanted, 8)
        found: defaultdict[str, list[Candidate]] = defaultdict(list)
        for id_, *fields in await session.fetch("find_candidates", *columns(asks, 3)) if asks else ():
            found[id_].append(Candidate(*fields))

        releases: dict[Ticket, Release] = {}
        moved, wanted_by_id = [], {id_: wanted for id_, wanted, _ in asks}
        for gate in gates:
            id_, candidates = gate.subscriber_id, found[gate.subscriber_id]
            more = len(candidates) == wanted_by_id.get(id_)
            stopped_at = candidates.pop().order_key if candidates and candidates[-1].blocked else None
            chosen, after = choose(gate, candidates, min(rooms[id_], self._dispatcher.room_for(id_, len(releases))))
            releases.update({(each.candidate.job_id, id_, each.candidate.ticket): each for each in chosen})
            if after != gate:
                moved.append((id_, after.probe_at, after.next_slot_at))
            if stopped_at is not None and len(chosen) == len(candidates):
                self._after_keys[id_] = stopped_at
                self._wakeups.snooze(id_, _PAUSE_IN_LONG_SEARCH_S)
            elif id_ in wanted_by_id:
                self._note_progress(id_, candidates, chosen, more=more)
            if (delay_s := max(quiet_s(after, len(chosen)), self._replay_pause_s(chosen))) > 0:
                self._wakeups.snooze(id_, min(delay_s, _LONGEST_SNOOZE_S), ring=delay_s <= _LONGEST_SNOOZE_S)
        if moved:
            await session.fetch("move_gates", *columns(moved, 3))
        return releases

    def _replay_pause_s(self, chosen: list[Release]) -> float:
        if not (replayed := sum(each.candidate.replayed for each in chosen)) or not self._dispatcher.has_live_traffic:
            return 0
        now = time.monotonic()
        self._replays_due_at = max(now, self._replays_due_at) + replayed * _PAUSE_PER_REPLAYED_S
        return self._replays_due_at - now

    def _note_progress(self, id_: str, candidates: list[Candidate], chosen: list[Release], *, more: bool) -> None:
        if not more or candidates[-1].replayed:
            self._dispatcher.crowded.discard(id_)
        if more and len(chosen) == len(candidates):
            self._wakeups.add([id_])
        if more or len(chosen) < len(candidates):
            if chosen and (key := chosen[-1].candidate.order_key) is not None:
                self._after_keys[id_] = key
        elif self._after_keys.pop(id_, None) is not None:
            self._wakeups.add([id_])  # The keys before the starting point have not been looked at.
