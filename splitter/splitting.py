"""Takes a job from its message to its deliveries: load, run the actions, commit, publish."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from shared.actions.plan import Plan
from shared.actions.process import Outcome, Webhook, endings, process
from shared.actions.sandbox import INLINE_BYTES, LARGE_BYTES, Sandbox, runs_inline
from shared.body.reading import Body
from shared.broker.messages import JobsMessage, Notification, to_notifiers
from shared.runtime.batches import Batcher
from shared.runtime.replica import Replica
from shared.runtime.versions import VersionedCache
from shared.store.database import Row, columns, despite_outages
from shared.store.pipelines import get_pipelines
from splitter.reruns import Rerun
from splitter.slow_lanes import SlowLanes

log = structlog.get_logger()

_JOBS_PER_LOAD = 300
_DELIVERIES_PER_COMMIT = 3000
_JOBS = Counter("fanpost_jobs_processed", "Jobs whose actions have run.", ["outcome"])


class PendingJob(NamedTuple):
    id: str
    pipeline_id: str
    seq: int
    size_bytes: int
    plan: Plan
    withheld: bool
    rerun: Rerun


Done = tuple[PendingJob, Outcome]


class Splitter:
    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._replica, self._database = replica, replica.batches
        self._plans = VersionedCache(lambda ids: despite_outages(lambda: self._load_plans(ids)))
        self._sandbox = sandbox
        self._slow = SlowLanes(self._process_slowly)
        self._slow_commits: Batcher[Done, None] = Batcher(self._commit, size=16)

    async def handle(self, messages: list[JobsMessage]) -> None:
        job_ids = list(dict.fromkeys(job_id for message in messages for job_id in message.job_ids))
        for start in range(0, len(job_ids), _JOBS_PER_LOAD):
            arguments = (job_ids[start : start + _JOBS_PER_LOAD], self._replica.id, INLINE_BYTES)
            if rows := await self._database.fetch_patiently("load_pending_jobs", *arguments):
                await self._split(rows)
        self._replica.reached_at = max(self._replica.reached_at, *(message.queued_at for message in messages))

    async def stop(self) -> None:
        await self._slow.stop()

    async def _load_plans(self, ids: list[str]) -> dict[str, tuple[int, Plan]]:
        async with self._database.session() as session:
            pipelines = await get_pipelines(session, ids)
        return {id_: (pipeline.version, pipeline.plan()) for id_, pipeline in pipelines.items()}

    async def _split(self, rows: list[Row]) -> None:
        plans = await self._plans.get({row["pipeline_id"]: row["version"] for row in rows})
        done: list[Done] = []
        slow: dict[str, PendingJob] = {}
        deliveries = 0
        for job_id, pipeline_id, seq, _, size_bytes, content_type, context, body, withheld, *replay in rows:
            rerun = Rerun(*replay)
            job = PendingJob(job_id, pipeline_id, seq, size_bytes, rerun.plan_from(plans[pipeline_id]), withheld, rerun)
            # The body is also missing if the pipeline began to read bodies after it was loaded.
            if not runs_inline(job.plan, size_bytes) or (body is None and job.plan.reads_body):
                slow[job_id] = job
                continue
            outcome = process(job.plan, Webhook(job_id, Body(body or b"", content_type), context))
            done.append((job, outcome))
            deliveries += len(outcome.recipients)
            if deliveries >= _DELIVERIES_PER_COMMIT:
                await self._commit(done)
                done, deliveries = [], 0
        if done:
            await self._commit(done)
        if slow:
            for (job_id,) in await self._database.fetch_patiently(
                "set_jobs_aside_if_free", list(slow), self._replica.id
            ):
                self._slow.add(slow[job_id].pipeline_id, job_id, slow[job_id])

    async def _process_slowly(self, job: PendingJob) -> None:
        async with self._sandbox.room_for(job.size_bytes):
            for row in await self._database.fetch_patiently("get_payload", job.id, size_bytes=job.size_bytes):
                webhook = Webhook(job.id, Body(row["body"], row["content_type"]), row["context"])
                done = (job, await self._sandbox.process(job.plan, webhook))
                # A large body gets a commit of its own, which small ones need not wait for.
                await (self._commit([done]) if job.size_bytes > LARGE_BYTES else self._slow_commits.submit(done))

    async def _commit(self, done: Sequence[Done]) -> None:
        done = [(job, job.rerun.narrowed(outcome)) for job, outcome in done]
        payloads = [
            (job.id, new and new.content_type, new and new.data, withheld)
            for job, outcome in done
            for new, withheld in [(outcome.payload, job.withheld if outcome.withheld is None else outcome.withheld)]
            if new or withheld != job.withheld
        ]
        results = [(job.id, new.content_type, new.data) for job, outcome in done if (new := outcome.result)]
        stops = [
            (job.id, subscriber_id, job.pipeline_id, *stop, not outcome.stop)
            for job, outcome in done
            for subscriber_id, stop in endings(job.plan, outcome)
        ]
        deliveries = [
            (job.id, job.pipeline_id, job.seq, *recipient) for job, outcome in done for recipient in outcome.recipients
        ]
        ((split_ids, queued_at),) = await self._database.fetch_patiently(
            "split_jobs_if_pending",
            [job.id for job, _ in done],
            *columns(payloads, 4),
            *columns(results, 3),
            *columns(stops, 6),
            *columns(deliveries, 6),
            size_bytes=sum(len(new.data) for _, outcome in done for new in (outcome.payload, outcome.result) if new),
        )
        split = set(split_ids)
        messages = [to_notifiers(Notification(row[0], row[3], 0, queued_at)) for row in deliveries if row[0] in split]
        await self._replica.publisher.publish(messages)
        _report([each for each in done if each[0].id in split])


def _report(done: Sequence[Done]) -> None:
    passed = 0
    for job, outcome in done:
        if outcome.stop:
            _JOBS.labels(outcome.stop.status).inc()
            log.info(f"job {outcome.stop.status}", job_id=job.id, pipeline_id=job.pipeline_id)
        else:
            passed += 1
            log.info("job split", job_id=job.id, pipeline_id=job.pipeline_id, deliveries=len(outcome.recipients))
    _JOBS.labels("passed").inc(passed)
