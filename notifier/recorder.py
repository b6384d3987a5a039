"""Logs attempts and moves their deliveries on, in batches. It commits first, and then publishes the retries."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import prometheus_client as prometheus
import structlog

from notifier.claims import Claim, Claims
from notifier.policy.attempts import Result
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
from shared.store.subscribers import Evidence

log = structlog.get_logger()

_BATCH_SIZE = 1000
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
    is_awaited: bool
    """Whether held deliveries may be waiting for this attempt to be recorded."""


class Recorder:
    def __init__(self, replica: Replica, claims: Claims, schedule: ReleaseSchedule) -> None:
        self._replica, self._claims, self._schedule = replica, claims, schedule
        self._db = replica.hot_pool.retrying()
        self._entries: Batcher[_Entry, None] = Batcher(self._record, size=_BATCH_SIZE)
        self._awaited_entries: Batcher[_Entry, None] = Batcher(self._record, size=_BATCH_SIZE, pause_s=0.001)
        self._untried: Batcher[DeliveryRef, None] = Batcher(self._hold, size=_BATCH_SIZE)

    def add(self, claim: Claim, result: Result, following: NextState, change: HealthChange | None) -> None:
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
        entry = _Entry(ref, record, target.url_version, change, is_awaited)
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
            for entry in {(each.ref.subscriber_id, each.change): each for each in entries if each.change}.values():
                await self._change_health(entry)
            await deliveries.record_attempts(self._db, records)
        finally:
            self._claims.forget([entry.ref for entry in entries])
        self._schedule.add({entry.ref.subscriber_id for entry in entries if entry.is_awaited or entry.change})
        now = time.time()
        self._replica.publisher.publish_soon([_retry(each, now) for each in records if each.next_state == "retrying"])
        for outcome, count in Counter([record.next_state for record in records]).items():
            _OUTCOMES[outcome].inc(count)
        for record in records:
            self._report(record)

    async def _change_health(self, entry: _Entry) -> None:
        record = entry.record
        evidence = Evidence(record.subscriber_id, entry.url_version, record.job_id, record.error)
        if entry.change == "down":
            probe_after_s = self._replica.timing.shortest_probe_interval_s
            changed = await subscribers.mark_down_if_up(self._db, evidence, probe_after_s)
        elif entry.change == "up":
            changed = await subscribers.mark_up_if_down(self._db, evidence)
        elif changed := await subscribers.disable_if_enabled(self._db, evidence):
            spawn(self._hold_retries(record.subscriber_id))
        if changed:
            log.warning(f"subscriber {entry.change}", subscriber_id=record.subscriber_id, cause=record.error)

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
