"""Commits what the actions made of some jobs, and then publishes their deliveries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import prometheus_client as prometheus
import structlog

from shared.actions.plan import Plan
from shared.actions.process import Outcome, endings, plain_cause
from shared.broker.messages import to_queues
from shared.runtime.outcomes import Outcomes
from shared.runtime.replica import Replica
from shared.store import pending_jobs
from shared.store.pending_jobs import Ending, NewDelivery, NewResult, PayloadChange, PendingJob, Split
from splitter.queue_choice import QueueChoice
from splitter.reruns import narrowed

log = structlog.get_logger()

_MOST_DELIVERIES_UNCONFIRMED = 200
_JOBS = prometheus.Counter("fanpost_jobs_processed", "Jobs whose actions have run.", ["outcome"])


class Processed(NamedTuple):
    job: PendingJob
    plan: Plan
    outcome: Outcome


class Committer:
    def __init__(self, replica: Replica, queues: QueueChoice) -> None:
        self._db, self._publisher, self._queues = replica.hot_pool.retrying(), replica.publisher, queues
        self._outcomes = replica.outcomes

    async def commit(self, done: Sequence[Processed]) -> None:
        """Waits for the broker's confirms only if there are many, so that a burst cannot outrun the broker."""
        counts, split = Counter[str](), Split()
        for job, _, outcome in done:
            counts[job.pipeline_id] += len(outcome.recipients)
        queues = {id_: self._queues.queue_for(id_, count) for id_, count in counts.items()}
        for job, plan, outcome in done:
            _add_to(split, job, plan, narrowed(job, outcome), queues[job.pipeline_id])
        saved = await pending_jobs.save_split(self._db, split)
        saved_ids = set(saved.job_ids)
        opened = [each for each in split.deliveries if each.job_id in saved_ids]
        messages = to_queues(opened, saved.queued_at)
        if len(opened) > _MOST_DELIVERIES_UNCONFIRMED:
            await self._publisher.publish(messages)
        else:
            self._publisher.publish_soon(messages)
        _report([each for each in done if each.job.id in saved_ids], self._outcomes)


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
        NewDelivery(job.id, each.subscriber_id, job.pipeline_id, job.seq, each.order_key, each.elements, queue)
        for each in outcome.recipients
    ]


def _report(done: Sequence[Processed], outcomes: Outcomes) -> None:
    passed = 0
    for job, plan, outcome in done:
        error = plain_cause(plan, outcome.stop) if outcome.stop and outcome.stop.status == "failed" else None
        outcomes.note("actions", job.pipeline_id, error, job.id)
        if outcome.stop:
            _JOBS.labels(outcome.stop.status).inc()
            log.info(f"job {outcome.stop.status}", job_id=job.id, pipeline_id=job.pipeline_id)
        else:
            passed += 1
            log.info("job split", job_id=job.id, pipeline_id=job.pipeline_id, deliveries=len(outcome.recipients))
    _JOBS.labels("passed").inc(passed)
