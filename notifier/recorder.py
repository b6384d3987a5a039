"""Logs attempts and moves their deliveries on, in batches. It commits first, and then publishes the retries."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import prometheus_client as prometheus
import structlog

from notifier.claims import Claim, Claims
from notifier.policy.attempts import AttemptResult
from notifier.policy.outages import HealthChange
from notifier.policy.retries import NextState
from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.broker.messages import Notification, OutgoingMessage, to_notifiers
from shared.concurrency.batching import Batcher
from shared.concurrency.tasks import spawn
from shared.ids import created_ms
from shared.runtime.replica import Replica
from shared.runtime.traffic import DELIVERED, FAILED, latency_bucket
from shared.store import deliveries, subscribers
from shared.store.database import DatabaseUnavailable
from shared.store.deliveries import AttemptRecord, DeliveryRef
from shared.store.subscribers import Evidence, Unavailability

log = structlog.get_logger()

_BATCH_SIZE = 1000
# Sending waits if any attempt is unrecorded after a long stall of the log, a few after a short one, or else many.
_LONG_STALL_S = 1
_SHORT_STALL_S = 0.08
_FEW = 200
_MANY = 2000
_HOLD_RETRIES_TIMEOUT_S = 60
_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_ATTEMPTS = prometheus.Counter("fanpost_attempts", "Attempts, by what became of their delivery.", ["outcome"])
_DURATION = prometheus.Histogram(
    "fanpost_attempt_duration_seconds", "How long subscribers take to answer.", buckets=_BUCKETS_S
)
_LATENCY = prometheus.Histogram(
    "fanpost_delivery_latency_seconds", "From acceptance to a successful first attempt.", buckets=_BUCKETS_S
)
_OUTCOMES = {outcome: _ATTEMPTS.labels(outcome) for outcome in ("succeeded", "failed", "retrying", "held")}


class _Entry(NamedTuple):
    ref: DeliveryRef
    record: AttemptRecord
    url_version: int
    change: HealthChange | None
    quiet_s: float
    was_answered: bool
    is_awaited: bool
    """Whether held deliveries may be waiting for this attempt to be recorded."""


class Recorder:
    def __init__(self, replica: Replica, claims: Claims, schedule: ReleaseSchedule) -> None:
        self._replica, self._claims, self._schedule = replica, claims, schedule
        self._db = replica.hot_pool.retrying()
        self._entries: Batcher[_Entry, None] = Batcher(self._record, size=_BATCH_SIZE)
        self._awaited_entries: Batcher[_Entry, None] = Batcher(self._record, size=_BATCH_SIZE, pause_s=0.001)
        self._untried: Batcher[DeliveryRef, None] = Batcher(self._hold, size=_BATCH_SIZE)
        self._unrecorded: set[DeliveryRef] = set()
        self._progressed, self._progressed_at = asyncio.Event(), 0.0

    @property
    def is_behind(self) -> bool:
        stalled_s, unrecorded = time.monotonic() - self._progressed_at, len(self._unrecorded)
        return unrecorded >= (1 if stalled_s > _LONG_STALL_S else _FEW if stalled_s > _SHORT_STALL_S else _MANY)

    async def until_caught_up(self) -> None:
        while self.is_behind:
            self._progressed.clear()
            await self._progressed.wait()

    def add(
        self, claim: Claim, result: AttemptResult, following: NextState, change: HealthChange | None, quiet_s: float = 0
    ) -> None:
        ref, target = claim.ref, claim.target
        record = AttemptRecord(
            job_id=ref.job_id,
            subscriber_id=ref.subscriber_id,
            state_version=ref.state_version,
            attempt=claim.attempts + 1,
            next_state=following.state,
            failures=following.failures,
            delay_s=following.delay_s,
            started_at=result.started_at,
            duration_ms=result.duration_ms,
            status_code=result.status_code,
            error=result.error,
            response=result.response,
            url=target.display_url,
            elements=claim.elements,
        )
        is_awaited = claim.kind != "direct" or target.id in self._schedule.overflowing
        entry = _Entry(ref, record, target.url_version, change, quiet_s, result.was_answered, is_awaited)
        if not self._unrecorded:
            self._progressed_at = time.monotonic()
        self._unrecorded.add(ref)
        (self._awaited_entries if is_awaited else self._entries).add(entry)

    def hold(self, refs: list[DeliveryRef]) -> None:
        """For claimed deliveries that were not tried."""
        for ref in refs:
            self._untried.add(ref)

    async def flush(self) -> None:
        await self._untried.flush()
        await self._awaited_entries.flush()
        await self._entries.flush()

    async def _hold(self, refs: list[DeliveryRef]) -> None:
        await self._claims.hold(refs)
        self._schedule.add({ref.subscriber_id for ref in refs})

    async def _record(self, entries: list[_Entry]) -> None:
        records = [entry.record for entry in entries]
        try:
            if changes := [entry for entry in entries if entry.change or entry.quiet_s]:
                await self._change_health(changes)
            await deliveries.record_attempts(self._db, records)
        finally:
            self._claims.forget(refs := [entry.ref for entry in entries])
            self._unrecorded.difference_update(refs)
            self._progressed_at = time.monotonic()
            self._progressed.set()
        self._schedule.add({entry.ref.subscriber_id for entry in entries if entry.is_awaited or entry.change})
        now = time.time()
        self._replica.publisher.publish_soon([_retry(each, now) for each in records if each.next_state == "retrying"])
        for outcome, count in Counter([record.next_state for record in records]).items():
            _OUTCOMES[outcome].inc(count)
        for record in records:
            self._report(record)

    async def _change_health(self, entries: list[_Entry]) -> None:
        """Subscribers that go down share one statement, since thousands may do so together."""
        unavailable: dict[str, Unavailability] = {}
        for entry in entries:
            record, id_ = entry.record, entry.ref.subscriber_id
            evidence, earlier = Evidence(id_, entry.url_version, record.job_id, record.error), unavailable.get(id_)
            marks_down = entry.change == "down" or bool(earlier and earlier.marks_down and entry.change != "up")
            if entry.change == "disabled":
                await self._disable(evidence)
            elif entry.change == "up" and await subscribers.mark_up_if_down(self._db, evidence):
                log.warning("subscriber up", subscriber_id=id_, cause=record.error)
            if earlier or entry.change not in ("up", "disabled"):
                quiet_s = max(entry.quiet_s, earlier.quiet_s if earlier else 0)
                unavailable[id_] = Unavailability(*evidence, marks_down, entry.was_answered, quiet_s)
        if unavailable:
            probe_after_s = self._replica.timing.shortest_probe_interval_s
            for id_ in await subscribers.note_unavailability(self._db, list(unavailable.values()), probe_after_s):
                log.warning("subscriber down", subscriber_id=id_, cause=unavailable[id_].cause)

    async def _disable(self, evidence: Evidence) -> None:
        if await subscribers.disable_if_enabled(self._db, evidence):
            log.warning("subscriber disabled", subscriber_id=evidence.subscriber_id, cause=evidence.cause)
            spawn(self._hold_retries(evidence.subscriber_id))

    async def _hold_retries(self, subscriber_id: str) -> None:
        """Lets the release loop fail a disabled subscriber's retries now.

        It runs in the background, since it may update many rows. If it fails, each retry still fails when it falls due.
        """
        with suppress(DatabaseUnavailable):
            async with self._replica.admin_pool.session(_HOLD_RETRIES_TIMEOUT_S) as session:
                await deliveries.hold_retries(session, subscriber_id)

    def _report(self, record: AttemptRecord) -> None:
        traffic = self._replica.traffic
        traffic[FAILED if record.error else DELIVERED] += 1
        _DURATION.observe(record.duration_ms / 1000)
        if record.attempt == 1 and not record.error:
            latency_ms = record.started_at * 1000 + record.duration_ms - created_ms(record.job_id)
            traffic[latency_bucket(latency_ms)] += 1
            _LATENCY.observe(latency_ms / 1000)
        log.info(
            "attempt",
            job_id=record.job_id,
            subscriber_id=record.subscriber_id,
            attempt=record.attempt,
            status_code=record.status_code,
            error=record.error,
            duration_ms=record.duration_ms,
            delivery=record.next_state,
        )


def _retry(record: AttemptRecord, now: float) -> OutgoingMessage:
    """Recording the attempt has raised the delivery's state version by one."""
    message = Notification(record.job_id, record.subscriber_id, record.state_version + 1, due_at=now + record.delay_s)
    return to_notifiers(message, record.delay_s)
