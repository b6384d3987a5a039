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
from shared.concurrency.batching import Batcher
from shared.concurrency.clock import Clock
from shared.concurrency.versioned_cache import VersionedCache
from shared.runtime.replica import Replica
from shared.store import pending_jobs
from shared.store.payloads import get_stored_bodies
from shared.store.pending_jobs import Ending, NewDelivery, NewResult, PayloadChange, PendingJob, Split
from shared.store.pipelines import get_pipelines
from splitter.reruns import narrowed, plan_for
from splitter.sandbox_queue import SandboxQueue

log = structlog.get_logger()

_JOBS_PER_LOAD = 300
_DELIVERIES_PER_COMMIT = 3000
_JOBS = Counter("fanpost_jobs_processed", "Jobs whose actions have run.", ["outcome"])


class _Planned(NamedTuple):
    job: PendingJob
    plan: Plan


class _Processed(NamedTuple):
    job: PendingJob
    plan: Plan
    outcome: Outcome


class Splitter:
    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._replica, self._db, self._sandbox = replica, replica.hot_pool.retrying(), sandbox
        self._plans = VersionedCache(self._load_plans)
        self._sandbox_queue = SandboxQueue(self._process_in_sandbox, Clock())
        self._sandbox_commits: Batcher[_Processed, None] = Batcher(self._commit, size=16)

    async def handle(self, messages: list[JobsMessage]) -> None:
        job_ids = list(dict.fromkeys(job_id for message in messages for job_id in message.job_ids))
        for start in range(0, len(job_ids), _JOBS_PER_LOAD):
            jobs = await pending_jobs.load_pending_jobs(
                self._db,
                job_ids[start : start + _JOBS_PER_LOAD],
                replica_id=self._replica.id,
                most_body_bytes=INLINE_BYTES,
            )
            if jobs:
                await self._split(jobs)
        self._replica.note_consumed(message.queued_at for message in messages)

    async def stop(self) -> None:
        await self._sandbox_queue.stop()

    async def _load_plans(self, ids: list[str]) -> dict[str, tuple[int, Plan]]:
        return {id_: (each.version, each.plan()) for id_, each in (await get_pipelines(self._db, ids)).items()}

    async def _split(self, jobs: list[PendingJob]) -> None:
        plans = await self._plans.get({job.pipeline_id: job.pipeline_version for job in jobs})
        done: list[_Processed] = []
        for_sandbox: dict[str, _Planned] = {}
        deliveries = 0
        for job in jobs:
            plan = plan_for(job, plans[job.pipeline_id])
            # A small body is missing too, if the pipeline began to read bodies after the job was loaded.
            if not runs_inline(plan, job.size_bytes) or (job.body is None and plan.reads_body):
                for_sandbox[job.id] = _Planned(job._replace(body=None, context=""), plan)
                continue
            outcome = process(plan, Webhook(job.id, Body(job.body or b"", job.content_type), job.context))
            done.append(_Processed(job, plan, outcome))
            deliveries += len(outcome.recipients)
            if deliveries >= _DELIVERIES_PER_COMMIT:
                await self._commit(done)
                done, deliveries = [], 0
        if done:
            await self._commit(done)
        for job_id in (
            await pending_jobs.claim_jobs(self._db, list(for_sandbox), self._replica.id) if for_sandbox else ()
        ):
            self._sandbox_queue.add(for_sandbox[job_id].job.pipeline_id, job_id, for_sandbox[job_id])

    async def _process_in_sandbox(self, planned: _Planned) -> None:
        job, plan = planned
        async with self._sandbox.memory_for(job.size_bytes):
            if stored := await get_stored_bodies(self._db, job.id, job.size_bytes):
                done = _Processed(job, plan, await self._sandbox.process(plan, stored.webhook))
                # A large body gets a commit of its own, so that small ones need not wait for it.
                await (self._commit([done]) if job.size_bytes > LARGE_BYTES else self._sandbox_commits.submit(done))

    async def _commit(self, done: Sequence[_Processed]) -> None:
        split = Split()
        for job, plan, outcome in done:
            _add_to(split, job, plan, narrowed(job, outcome))
        saved = await pending_jobs.save_split(self._db, split)
        saved_ids = set(saved.job_ids)
        await self._replica.publisher.publish(
            [
                to_notifiers(Notification(each.job_id, each.subscriber_id, 0, saved.queued_at))
                for each in split.deliveries
                if each.job_id in saved_ids
            ]
        )
        _report([each for each in done if each.job.id in saved_ids])


def _add_to(split: Split, job: PendingJob, plan: Plan, outcome: Outcome) -> None:
    split.job_ids.append(job.id)
    withheld = job.withheld if outcome.withheld is None else outcome.withheld
    split_version = plan.actions_version if plan.actions_version > job.accepted_version else None
    if payload := outcome.payload:
        split.payloads.append(PayloadChange(job.id, payload.content_type, payload.data, withheld, split_version))
    elif withheld != job.withheld or split_version:
        split.payloads.append(PayloadChange(job.id, None, None, withheld, split_version))
    if result := outcome.result:
        split.results.append(NewResult(job.id, result.content_type, result.data))
    for subscriber_id, stop in endings(plan, outcome):
        split.endings.append(Ending(job.id, subscriber_id, job.pipeline_id, stop.status, stop.cause, not outcome.stop))
    split.deliveries += [
        NewDelivery(job.id, each.subscriber_id, job.pipeline_id, job.seq, each.order_key, each.elements)
        for each in outcome.recipients
    ]


def _report(done: Sequence[_Processed]) -> None:
    passed = 0
    for job, _, outcome in done:
        if outcome.stop:
            _JOBS.labels(outcome.stop.status).inc()
            log.info(f"job {outcome.stop.status}", job_id=job.id, pipeline_id=job.pipeline_id)
        else:
            passed += 1
            log.info("job split", job_id=job.id, pipeline_id=job.pipeline_id, deliveries=len(outcome.recipients))
    _JOBS.labels("passed").inc(passed)
