"""Logs attempts and moves their deliveries on: commit, then publish the retries."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from typing import Literal, NamedTuple

import prometheus_client as prometheus
import structlog

from notifier.claims import Claims, Ticket
from notifier.health import SHORTEST_PROBE_INTERVAL_S
from notifier.retries import Following
from notifier.sending import Answer
from notifier.targets import Target
from notifier.wakeups import Wakeups
from shared.broker.messages import Notification, to_notifiers
from shared.ids import created_ms
from shared.runtime.batches import Batcher
from shared.runtime.replica import Replica
from shared.runtime.tasks import spawn
from shared.runtime.traffic import DELIVERED, FAILED, latency_bucket
from shared.store.database import DatabaseUnavailable, columns

log = structlog.get_logger()

Change = Literal["down", "up", "disabled"]

_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_ATTEMPTS = prometheus.Counter("fanpost_attempts", "Attempts, by what became of their delivery.", ["outcome"])
_DURATION = prometheus.Histogram(
    "fanpost_attempt_duration_seconds", "How long subscribers take to answer.", buckets=_BUCKETS_S
)
_LATENCY = prometheus.Histogram(
    "fanpost_delivery_latency_seconds", "From acceptance to a successful first attempt.", buckets=_BUCKETS_S
)
_OUTCOMES = {outcome: _ATTEMPTS.labels(outcome) for outcome in ("succeeded", "failed", "retrying", "held")}


class Report(NamedTuple):
    ticket: Ticket
    attempt: int
    target: Target
    answer: Answer
    following: Following
    change: Change | None
    wakes: bool
    """Whether held deliveries may be waiting for this one to end."""
    elements: bytes | None


class Recorder:
    def __init__(self, replica: Replica, claims: Claims, wakeups: Wakeups) -> None:
        self._replica, self._database, self._claims, self._wakeups = replica, replica.batches, claims, wakeups
        self._reports: Batcher[Report, None] = Batcher(self._record, size=1000)
        self._awaited: Batcher[Report, None] = Batcher(self._record, size=1000, pause_s=0.001)
        self._untried: Batcher[Ticket, None] = Batcher(self._hold, size=1000)

    def add(self, report: Report) -> None:
        (self._awaited if report.wakes else self._reports).add(report)

    def give_back(self, tickets: list[Ticket]) -> None:
        for ticket in tickets:
            self._untried.add(ticket)

    async def flush(self) -> None:
        await self._untried.flush()
        await self._awaited.flush()
        await self._reports.flush()

    async def _hold(self, tickets: list[Ticket]) -> None:
        await self._claims.give_back(tickets)
        self._wakeups.add({ticket[1] for ticket in tickets})

    async def _record(self, reports: list[Report]) -> None:
        try:
            for report in {(report.target.id, report.change): report for report in reports if report.change}.values():
                await self._change_subscriber(report)
            rows = [
                (*ticket, attempt, *following, *answer[:5], target.display_url, elements)
                for ticket, attempt, target, answer, following, _, _, elements in reports
            ]
            await self._database.fetch_patiently("record_attempts", *columns(rows, 14))
        finally:
            self._claims.close([report.ticket for report in reports])
        self._wakeups.add({report.target.id for report in reports if report.wakes or report.change})
        now = time.time()
        self._replica.publisher.publish_soon(
            [
                to_notifiers(Notification(job_id, subscriber_id, number + 1, due_at=now + then.delay_s), then.delay_s)
                for (job_id, subscriber_id, number), _, _, _, then, *_ in reports
                if then.state == "retrying"
            ]
        )
        for outcome, count in Counter([report.following.state for report in reports]).items():
            _OUTCOMES[outcome].inc(count)
        for report in reports:
            self._count(report)

    async def _change_subscriber(self, report: Report) -> None:
        about = (report.target.id, report.target.url_version, report.ticket[0])
        arguments: tuple[str, *tuple[object, ...]]
        match report.change:
            case "down":
                arguments = ("mark_down_if_up", *about, report.answer.error, SHORTEST_PROBE_INTERVAL_S)
            case "up":
                arguments = ("mark_up_if_down", *about)
            case _:
                arguments = ("disable_if_enabled", *about, report.answer.error)
        if await self._database.fetch_patiently(*arguments):
            log.warning(f"subscriber {report.change}", subscriber_id=report.target.id, cause=report.answer.error)
            if report.change == "disabled":
                spawn(self._hold_retries(report.target.id))

    async def _hold_retries(self, subscriber_id: str) -> None:
        """Aside, since there may be very many. If it does not get through, each fails when it is due."""
        with suppress(DatabaseUnavailable):
            async with self._replica.queries.session(timeout_s=60) as session:
                await session.fetch("hold_retries", subscriber_id)

    def _count(self, report: Report) -> None:
        (job_id, subscriber_id, _), attempt, _, answer, following, *_ = report
        traffic = self._replica.traffic
        traffic[FAILED if answer.error else DELIVERED] += 1
        _DURATION.observe(answer.duration_ms / 1000)
        if attempt == 1 and not answer.error:
            latency_ms = answer.started_at * 1000 + answer.duration_ms - created_ms(job_id)
            traffic[latency_bucket(latency_ms)] += 1
            _LATENCY.observe(latency_ms / 1000)
        log.info(
            "attempt",
            job_id=job_id,
            subscriber_id=subscriber_id,
            attempt=attempt,
            status_code=answer.status,
            error=answer.error,
            duration_ms=answer.duration_ms,
            delivery=following.state,
        )
