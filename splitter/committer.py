"""Commits what the actions made of some jobs, and then publishes their deliveries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import prometheus_client as prometheus
import structlog

from shared.actions.endings import endings, plain_cause
from shared.actions.plan import Plan
from shared.actions.process import Outcome
from shared.broker.messages import QueuedDelivery, to_queues
from shared.broker.publisher import Publisher
from shared.runtime.outcomes import Outcomes
from shared.runtime.pipeline_labels import BY_PIPELINE
from shared.runtime.replica import Replica
from shared.store.receiving import pending_jobs
from shared.store.receiving.pending_jobs import Ending, NewDelivery, NewResult, PayloadChange, PendingJob, Split
from splitter.queue_choice import QueueChoice
from splitter.reruns import narrowed
from splitter.spans import trace_split

log = structlog.get_logger()

_MOST_DELIVERIES_UNCONFIRMED = 200
_JOBS = prometheus.Counter(
    "fanpost_jobs_processed", "Jobs whose actions have run, as passed, filtered or failed.", ["outcome"]
)
_JOBS_BY_PIPELINE = BY_PIPELINE.add(
    "fanpost_pipeline_jobs_processed", "Jobs whose actions have run.", "outcome", ("passed", "filtered", "failed")
)


class Processed(NamedTuple):
    job: PendingJob
    plan: Plan
    outcome: Outcome
    started_at: float
    """When the turn began in which its actions ran, in Unix seconds."""


class Committer:
    def __init__(self, replica: Replica, queues: QueueChoice, prepare: Callable[[str], None]) -> None:
        """`prepare` takes a pipeline that has deliveries whose subscribers' own actions are to run."""
        self._db, self._publisher, self._queues = replica.hot_pool.retrying(), replica.publisher, queues
        self._outcomes, self._prepare = replica.outcomes, prepare
        self._tracer = replica.tracer

    async def commit(self, done: Sequence[Processed]) -> None:
        counts, split = Counter[str](), Split()
        for job, plan, outcome, _ in done:
            counts[job.pipeline_id] += sum(each.subscriber_id not in plan.acting_ids for each in outcome.recipients)
        queues = {id_: self._queues.queue_for(id_, count) for id_, count in counts.items()}
        for job, plan, outcome, _ in done:
            _add_to(split, job, plan, narrowed(job, outcome), queues[job.pipeline_id])
        saved = await pending_jobs.save_split(self._db, split)
        saved_ids = set(saved.job_ids)
        if self._tracer:
            for job, _, outcome, started_at in done:
                if job.id in saved_ids:
                    trace_split(self._tracer, job, narrowed(job, outcome), started_at)
        for pipeline_id in {each.pipeline_id for each in split.deliveries if each.state == "preparing"}:
            self._prepare(pipeline_id)
        queued = [each for each in split.deliveries if each.job_id in saved_ids and each.state == "queued"]
        await publish_deliveries(self._publisher, queued, saved.queued_at)
        _report([each for each in done if each.job.id in saved_ids], self._outcomes)


async def publish_deliveries(publisher: Publisher, deliveries: Sequence[QueuedDelivery], queued_at: float) -> None:
    """Waits for the broker's confirms only if there are many, so that a burst cannot outrun the broker."""
    messages = to_queues(deliveries, queued_at)
    if len(deliveries) > _MOST_DELIVERIES_UNCONFIRMED:
        await publisher.publish(messages)
    else:
        publisher.publish_soon(messages)


def _add_to(split: Split, job: PendingJob, plan: Plan, outcome: Outcome, queue: int) -> None:
    split.job_ids.append(job.id)
    change = PayloadChange.of(job.id, job.withheld, job.accepted_version, plan, outcome)
    if outcome.payload or change.withheld != job.withheld or change.split_version:
        split.payloads.append(change)
    if result := outcome.result:
        split.results.append(NewResult(job.id, result.content_type, result.data))
    for subscriber_id, stop in endings(plan, outcome):
        split.endings.append(Ending(job.id, subscriber_id, job.pipeline_id, stop.status, stop.cause, not outcome.stop))
    split.deliveries += [
        NewDelivery(
            job.id,
            each.subscriber_id,
            job.pipeline_id,
            job.seq,
            each.order_key,
            each.elements,
            queue,
            "preparing" if each.subscriber_id in plan.acting_ids else "queued",
        )
        for each in outcome.recipients
    ]


def _report(done: Sequence[Processed], outcomes: Outcomes) -> None:
    passed = 0
    for job, plan, outcome, _ in done:
        error = plain_cause(plan, outcome.stop) if outcome.stop and outcome.stop.status == "failed" else None
        outcomes.note("actions", job.pipeline_id, error, job.id)
        _JOBS_BY_PIPELINE.counts[job.pipeline_id, outcome.stop.status if outcome.stop else "passed"] += 1
        if outcome.stop:
            _JOBS.labels(outcome.stop.status).inc()
            log.info(f"job {outcome.stop.status}", job_id=job.id, pipeline_id=job.pipeline_id)
        else:
            passed += 1
            log.info("job split", job_id=job.id, pipeline_id=job.pipeline_id, deliveries=len(outcome.recipients))
    _JOBS.labels("passed").inc(passed)
