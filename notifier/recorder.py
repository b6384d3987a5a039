"""Logs attempts and moves their deliveries on, in batches. It commits first, and then publishes the retries."""

from __future__ import annotations

import asyncio
import sys
from functools import partial

import structlog
from msgspec import Struct

from notifier.health_changes import HealthReport, save_health_changes
from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.concurrency.batching import Batcher
from shared.concurrency.clock import Clock
from shared.concurrency.retrying import retry_while_unavailable
from shared.delivery.claims import Claim, Claims
from shared.delivery.policy.attempts import AttemptResult
from shared.delivery.policy.outages import HealthChange
from shared.delivery.policy.retries import NextState
from shared.delivery.records import attempt_record
from shared.delivery.reporting import report_attempts
from shared.delivery.retry_messages import RetryAllowance, in_groups, retry_message
from shared.delivery.spans import trace_attempt
from shared.runtime.replica import Replica
from shared.store.delivering import deliveries, outages
from shared.store.delivering.deliveries import AttemptRecord, DeliveryRef
from shared.store.delivering.outages import Evidence

log = structlog.get_logger()

_BATCH_SIZE = 1000
# Sending waits if any attempt is unrecorded after a long stall of the log, a few after a short one, or else many.
_LONG_STALL_S = 1
_SHORT_STALL_S = 0.08
_FEW = 200
_MANY = 2000


class _Entry(Struct, frozen=True):
    ref: DeliveryRef
    record: AttemptRecord
    health: HealthReport | None
    follows_schedule: bool
    """False if the subscriber asked for the delay, or has just gone down."""
    is_awaited: bool
    """Whether held deliveries may be waiting for this attempt to be recorded."""


class Recorder:
    def __init__(self, replica: Replica, claims: Claims, schedule: ReleaseSchedule, clock: Clock) -> None:
        self._replica, self._claims, self._schedule, self._clock = replica, claims, schedule, clock
        self._db = replica.hot_pool.retrying()
        self._entries: Batcher[_Entry, None] = Batcher(self._record, size=_BATCH_SIZE, pause_s=0.03)
        self._awaited_entries: Batcher[_Entry, None] = Batcher(self._record, size=_BATCH_SIZE, pause_s=0.001)
        self._health_entries: Batcher[_Entry, None] = Batcher(self._record_health, size=_BATCH_SIZE, pause_s=0.001)
        self._postponed_entries: Batcher[_Entry, None] = Batcher(self._record_postponed, size=sys.maxsize, pause_s=0.1)
        self._untried: Batcher[DeliveryRef, None] = Batcher(self._hold, size=_BATCH_SIZE)
        self._retry_allowance = RetryAllowance()
        self._unrecorded: set[DeliveryRef] = set()
        self.postponed: dict[str, set[DeliveryRef]] = {}
        """The attempts that wait for each subscriber's row. `is_behind` leaves them out, so it must get no more."""
        self._progressed, self._progressed_at = asyncio.Event(), 0.0

    @property
    def is_behind(self) -> bool:
        stalled_s, unrecorded = self._clock.monotonic() - self._progressed_at, len(self._unrecorded)
        return unrecorded >= (1 if stalled_s > _LONG_STALL_S else _FEW if stalled_s > _SHORT_STALL_S else _MANY)

    async def until_caught_up(self) -> None:
        while self.is_behind:
            self._progressed.clear()
            await self._progressed.wait()

    def add(
        self, claim: Claim, result: AttemptResult, following: NextState, change: HealthChange | None, quiet_s: float = 0
    ) -> None:
        ref, target = claim.ref, claim.target
        record = attempt_record(ref, claim, target, result, following)
        if claim.body.traceparent and self._replica.tracer:
            trace_attempt(self._replica.tracer, claim.body.traceparent, target, record)
        is_awaited = claim.kind != "direct" or target.id in self._schedule.overflowing
        health = None
        if change or quiet_s:
            evidence = Evidence(target.id, target.url_version, ref.job_id, result.error)
            health = HealthReport(evidence, change, result.was_answered, quiet_s)
        if not self._unrecorded:
            self._progressed_at = self._clock.monotonic()
        self._unrecorded.add(ref)
        batcher = self._health_entries if health else self._awaited_entries if is_awaited else self._entries
        batcher.add(_Entry(ref, record, health, not (health or result.retry_after_s), is_awaited))

    def hold(self, refs: list[DeliveryRef]) -> None:
        """For claimed deliveries that were not tried."""
        for ref in refs:
            self._untried.add(ref)

    async def flush(self) -> None:
        await self._untried.flush()
        await self._awaited_entries.flush()
        await self._entries.flush()
        await self._health_entries.flush()
        await self._postponed_entries.flush()

    async def _hold(self, refs: list[DeliveryRef]) -> None:
        await self._claims.hold(refs)
        self._schedule.add_changed({ref.subscriber_id for ref in refs})

    async def _record_health(self, entries: list[_Entry]) -> None:
        """A subscriber's health is saved before its attempts. While an edit locks its row, only those attempts wait."""
        postponed = [entry for entry in entries if entry.ref.subscriber_id in self.postponed]
        others = [entry for entry in entries if entry.ref.subscriber_id not in self.postponed]
        if locked := await self._record_unless_locked(others):
            log.warning(
                "attempts wait to be logged, since their subscribers are locked, as by an edit", count=len(locked)
            )
        postponed += locked
        for entry in postponed:
            self.postponed.setdefault(entry.ref.subscriber_id, set()).add(entry.ref)
            self._postponed_entries.add(entry)
        self._note_progress([entry.ref for entry in postponed])

    async def _record_postponed(self, entries: list[_Entry]) -> None:
        """Each call gets every postponed entry, so that none waits behind a subscriber that stays locked."""
        self._postponed_entries.put_back(await self._record_unless_locked(entries))

    async def _record_unless_locked(self, entries: list[_Entry]) -> list[_Entry]:
        """Records at most one batch, of subscribers whose rows are not locked. Returns the other entries."""
        if not entries:
            return []
        try:
            batch = await retry_while_unavailable(partial(self._save_health_unless_locked, entries))
        except Exception:
            self._forget(entries)
            raise
        if batch:
            await self._record(batch)
        recorded = {entry.ref for entry in batch}
        return [entry for entry in entries if entry.ref not in recorded]

    async def _save_health_unless_locked(self, entries: list[_Entry]) -> list[_Entry]:
        locked = await outages.find_locked(self._replica.hot_pool, list({entry.ref.subscriber_id for entry in entries}))
        batch = [entry for entry in entries if entry.ref.subscriber_id not in locked][:_BATCH_SIZE]
        await save_health_changes(self._replica, [entry.health for entry in batch if entry.health])
        return batch

    async def _record(self, entries: list[_Entry]) -> None:
        retries = self._group_retries([entry for entry in entries if entry.record.next_state == "retrying"])
        records = [entry.record for entry in entries if entry.record.next_state != "retrying"]
        records += [record for group in retries for record in group]
        try:
            await deliveries.record_attempts(self._db, records)
        finally:
            self._forget(entries)
        self._schedule.add_changed({entry.ref.subscriber_id for entry in entries if entry.is_awaited or entry.health})
        now = self._clock.time()
        self._replica.publisher.publish_soon([retry_message(group, now) for group in retries])
        report_attempts([entry.record for entry in entries], self._replica.traffic, self._replica.outcomes)

    def _forget(self, entries: list[_Entry]) -> None:
        self._claims.forget(refs := [entry.ref for entry in entries])
        for ref in refs if self.postponed else ():
            (waiting := self.postponed.get(ref.subscriber_id, set())).discard(ref)
            if not waiting:
                self.postponed.pop(ref.subscriber_id, None)
        self._note_progress(refs)

    def _note_progress(self, refs: list[DeliveryRef]) -> None:
        self._unrecorded.difference_update(refs)
        self._progressed_at = self._clock.monotonic()
        self._progressed.set()

    def _group_retries(self, entries: list[_Entry]) -> list[list[AttemptRecord]]:
        ordinary = self._retry_allowance.take(len(entries), self._clock.time())
        alone = [*entries[:ordinary], *(entry for entry in entries[ordinary:] if not entry.follows_schedule)]
        shared = [entry.record for entry in entries[ordinary:] if entry.follows_schedule]
        return [*([entry.record] for entry in alone), *in_groups(shared)]
