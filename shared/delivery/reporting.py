"""Reports recorded attempts in the log, the metrics, the overview's charts and the subscribers' health."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import prometheus_client as prometheus
import structlog

from shared.ids import created_ms
from shared.runtime.outcomes import Outcomes
from shared.runtime.pipeline_labels import BY_PIPELINE
from shared.runtime.traffic import DELIVERED, FAILED, latency_bucket
from shared.store.delivering.deliveries import AttemptRecord

log = structlog.get_logger()

_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_ATTEMPTS_HELP = "Attempts, by what became of their delivery: succeeded, failed, cancelled, retrying or held."
_ATTEMPTS = prometheus.Counter("fanpost_attempts", _ATTEMPTS_HELP, ["outcome"])
_DURATION = prometheus.Histogram(
    "fanpost_attempt_duration_seconds", "How long subscribers take to answer.", buckets=_BUCKETS_S
)
_LATENCY = prometheus.Histogram(
    "fanpost_delivery_latency_seconds", "The time from acceptance to a successful first attempt.", buckets=_BUCKETS_S
)
_OUTCOMES = {outcome: _ATTEMPTS.labels(outcome) for outcome in ("succeeded", "failed", "cancelled", "retrying", "held")}
_ATTEMPTS_BY_PIPELINE = BY_PIPELINE.add("fanpost_pipeline_attempts", _ATTEMPTS_HELP, "outcome", list(_OUTCOMES))


def report_attempts(records: Sequence[AttemptRecord], traffic: Counter[str], outcomes: Outcomes) -> None:
    for (pipeline_id, outcome), count in Counter([(each.pipeline_id, each.next_state) for each in records]).items():
        _OUTCOMES[outcome].inc(count)
        _ATTEMPTS_BY_PIPELINE.counts[pipeline_id, outcome] += count
    log_info = log.info  # The logger is a proxy, which binds anew at each access.
    for record in records:
        traffic[FAILED if record.error else DELIVERED] += 1
        outcomes.note("deliveries", record.subscriber_id, record.error, record.job_id, record.started_at)
        _DURATION.observe(record.duration_ms / 1000)
        if record.attempt == 1 and not (record.error or record.is_replayed):
            latency_ms = record.started_at * 1000 + record.duration_ms - created_ms(record.job_id)
            traffic[latency_bucket(latency_ms)] += 1
            _LATENCY.observe(latency_ms / 1000)
        log_info(
            "attempt",
            job_id=record.job_id,
            subscriber_id=record.subscriber_id,
            attempt=record.attempt,
            status_code=record.status_code,
            error=record.error,
            duration_ms=record.duration_ms,
            delivery=record.next_state,
        )
