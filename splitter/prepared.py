"""Commits what subscribers' own actions have made, and then publishes their deliveries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import structlog

from shared.actions.base import Stop
from shared.actions.subscriber_actions import ActionsResult, hash_of
from shared.concurrency.retrying import retry_while_unavailable
from shared.delivery.targets import Target
from shared.runtime.replica import Replica
from shared.store.delivering import preparing
from shared.store.delivering.preparing import NewBody, PreparedDelivery, PreparingDelivery
from shared.store.history.payloads import get_traceparents
from shared.store.monitoring.health import KEPT_OUTCOMES
from splitter.committer import publish_deliveries
from splitter.queue_choice import QueueChoice
from splitter.spans import trace_prepared

log = structlog.get_logger()

RunOutcome = ActionsResult | Stop | None
"""None is for a deleted subscriber."""


class Prepared(NamedTuple):
    deliveries: list[PreparingDelivery]
    targets: list[Target]
    outcome: RunOutcome


class PreparedCommitter:
    def __init__(self, replica: Replica, queues: QueueChoice) -> None:
        self._replica, self._queues = replica, queues

    async def commit(self, pipeline_id: str, done: Sequence[Prepared], started_at: float) -> None:
        """`started_at` is when the work on them began, in Unix seconds."""
        deliveries, bodies = list[PreparedDelivery](), dict[tuple[str, str], NewBody]()
        for each in done:
            body = each.outcome.body if isinstance(each.outcome, ActionsResult) else None
            hash_ = hash_of(body) if body else None
            if body and hash_:
                job_id = each.deliveries[0].job_id
                bodies[job_id, hash_] = NewBody(job_id, hash_, body.content_type, body.data)
            deliveries += _rows(each, hash_)
        queue = self._queues.queue_for(pipeline_id, sum(each.next_state == "queued" for each in deliveries))
        deliveries = [each._replace(queue=queue) if each.next_state == "queued" else each for each in deliveries]
        finished = await retry_while_unavailable(
            lambda: preparing.finish(self._replica.hot_pool, deliveries, list(bodies.values()))
        )
        if not finished:
            return
        finished_ids = {(each.job_id, each.subscriber_id) for each in finished}
        deliveries = [each for each in deliveries if (each.job_id, each.subscriber_id) in finished_ids]
        queued = [each for each in deliveries if each.next_state == "queued"]
        await publish_deliveries(self._replica.publisher, queued, finished[0].queued_at)
        for row in deliveries:
            if row.next_state == "failed":
                for _ in range(KEPT_OUTCOMES):  # No retry follows, so this one failure makes the subscriber `failing`.
                    self._replica.outcomes.note("deliveries", row.subscriber_id, row.cause, row.job_id)
            if row.cause:
                log.info(f"delivery {row.next_state}", job_id=row.job_id, subscriber_id=row.subscriber_id)
        if tracer := self._replica.tracer:
            traceparents = await get_traceparents(self._replica.hot_pool.retrying(), {row.job_id for row in deliveries})
            targets = {target.id: target for each in done for target in each.targets}
            for row in deliveries:
                trace_prepared(tracer, traceparents.get(row.job_id), targets.get(row.subscriber_id), row, started_at)


def _rows(prepared: Prepared, body_hash: str | None) -> Iterator[PreparedDelivery]:
    outcome = prepared.outcome
    for index, delivery in enumerate(prepared.deliveries):
        if isinstance(outcome, Stop):
            yield PreparedDelivery(*delivery.ref, outcome.status, cause=outcome.cause)
            continue
        # A replay is held, so that it never stands in a queue ahead of live traffic.
        row = PreparedDelivery(*delivery.ref, "held" if delivery.is_replayed else "queued")
        history = prepared.targets[index].own_history if outcome else None
        if outcome and history:
            row = row._replace(
                actions_version=history.latest_version, input_hash=outcome.input_hash, body_hash=body_hash
            )
        yield row
