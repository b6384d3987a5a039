"""Takes a job from its message to its deliveries: load, run the actions, commit, publish.

Each pipeline gets one short turn at a time. What does not fit in the turn, or is known to be slow, joins the backlog.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, repeat
from typing import NamedTuple

from shared.actions.plan import Plan
from shared.actions.process import Outcome, Webhook, failure
from shared.actions.sandbox import INLINE_BYTES, LARGE_BYTES, Sandbox, process_inline, runs_inline
from shared.body.reading import Body
from shared.broker.messages import JobsMessage
from shared.concurrency.batching import Batcher
from shared.concurrency.clock import Clock
from shared.runtime.replica import Replica
from shared.store.database import DatabaseUnavailable
from shared.store.delivering.recovery import MOST_RESCUES
from shared.store.history.payloads import get_stored_bodies
from shared.store.receiving import pending_jobs
from shared.store.receiving.pending_jobs import JobGroup, PendingJob
from splitter.backlog import Backlog
from splitter.committer import Committer, Processed
from splitter.plans import Plans
from splitter.reruns import plan_for

_JOBS_PER_LOAD = 300
_BUSY_FROM_JOBS = 8
_BUSY_PAUSE_S = 0.015
_TURN_S = 0.015
_DELIVERIES_PER_TURN = 450
_DELIVERIES_AT_ONCE = 200
"""If a pipeline's new jobs could make more deliveries, they join the backlog, so that later messages need not wait."""
_KEEPS_DYING = f"A splitter died or failed {MOST_RESCUES} times while it worked on this job. Its log says why."


class _Turn(NamedTuple):
    done: list[Processed]
    for_sandbox: list[PendingJob]
    rest: list[PendingJob]


class Splitter:
    def __init__(self, replica: Replica, sandbox: Sandbox, committer: Committer, clock: Clock) -> None:
        self._replica, self._db, self._sandbox = replica, replica.hot_pool.retrying(), sandbox
        self._committer, self._clock = committer, clock
        self._plans = Plans(self._db)
        self._backlog = Backlog(self._claim, self._split_or_count_failure, clock)
        self._sandbox_commits: Batcher[Processed, None] = Batcher(committer.commit, size=16)

    async def handle(self, _queue: str, messages: list[JobsMessage]) -> None:
        """Under load it pauses afterwards, since a larger next batch saves more than the pause costs."""
        by_pipeline: defaultdict[str, list[str]] = defaultdict(list)
        for message in messages:
            for job_id, pipeline_id in zip(message.job_ids, chain(message.pipeline_ids, repeat("")), strict=False):
                by_pipeline[pipeline_id].append(job_id)
        behind_ids, job_ids = self._backlog.pipelines_behind(), []
        for pipeline_id, ids in by_pipeline.items():
            if pipeline_id in behind_ids or len(ids) * self._plans.last_size(pipeline_id) > _DELIVERIES_AT_ONCE:
                self._backlog.add(JobGroup(pipeline_id, needs_sandbox=False))
            else:
                job_ids += ids
        await self._split_unclaimed(list(dict.fromkeys(job_ids)))
        if _BUSY_FROM_JOBS <= len(job_ids) < _JOBS_PER_LOAD:
            await self._clock.sleep(_BUSY_PAUSE_S)

    async def scan(self) -> None:
        """Finds the jobs that no message brings: another splitter's backlog, and those whose message is lost.

        Small groups share their statements, as if a message had named them, since there may be thousands.
        """
        if not self._replica.publisher.channel:
            return
        overdue_s = self._replica.timing.job_overdue_s
        overdue = await pending_jobs.find_overdue_groups(self._replica.hot_pool, self._replica.id, overdue_s)
        for each in overdue:
            if not each.job_ids:
                self._backlog.add(each.group)
        try:
            await self._split_unclaimed([job_id for each in overdue for job_id in each.job_ids or ()])
        except Exception:  # The backlog finds the job that is at fault.
            for each in overdue:
                self._backlog.add(each.group)
            raise

    async def stop(self) -> None:
        await self._backlog.stop()
        with suppress(DatabaseUnavailable):
            await pending_jobs.free_claimed_jobs(self._replica.hot_pool, self._replica.id)

    async def _split_unclaimed(self, job_ids: list[str]) -> None:
        for start in range(0, len(job_ids), _JOBS_PER_LOAD):
            await self._split_together(job_ids[start : start + _JOBS_PER_LOAD])

    async def _split_together(self, job_ids: list[str]) -> None:
        behind_ids = self._backlog.pipelines_behind()
        by_pipeline: defaultdict[str, list[PendingJob]] = defaultdict(list)
        for job in await pending_jobs.load_pending_jobs(self._db, job_ids, INLINE_BYTES):
            by_pipeline[job.pipeline_id].append(job)
        versions = {id_: jobs[0].pipeline_version for id_, jobs in by_pipeline.items() if id_ not in behind_ids}
        plans, turns = await self._plans.get_if_small(versions, _DELIVERIES_AT_ONCE), []
        for pipeline_id, jobs in by_pipeline.items():
            plan = plans.get(pipeline_id)
            if plan and len(jobs) * plan.index.width <= _DELIVERIES_AT_ONCE:
                turns.append(self._take_turn(plan, jobs))
                jobs[:] = turns[-1].rest
        await self._finish(turns)
        for pipeline_id in (id_ for id_, rest in by_pipeline.items() if rest):
            self._backlog.add(JobGroup(pipeline_id, needs_sandbox=False))

    async def _claim(self, group: JobGroup, most: int, except_ids: Collection[str]) -> list[PendingJob]:
        job_ids = await pending_jobs.claim_oldest_jobs(self._db, group, most, self._replica.id, except_ids)
        most_body_bytes = 0 if group.needs_sandbox else INLINE_BYTES
        return await pending_jobs.load_pending_jobs(self._db, job_ids, most_body_bytes, are_claimed=True)

    async def _split_or_count_failure(self, group: JobGroup, jobs: list[PendingJob]) -> list[PendingJob]:
        """After a failure of our own, each job is tried alone in the sandbox. One that keeps failing there ends."""
        try:
            return await self._split_claimed(group, jobs)
        except Exception:
            await pending_jobs.count_rescue(self._db, [job.id for job in jobs])
            raise

    async def _split_claimed(self, group: JobGroup, jobs: list[PendingJob]) -> list[PendingJob]:
        plan = await self._plans.get(group.pipeline_id, jobs[0].pipeline_version)
        if group.needs_sandbox:
            for job in jobs:
                await self._split_in_sandbox(plan_for(job, plan), job)
            return []
        await self._finish([turn := self._take_turn(plan, jobs)])
        return turn.rest

    def _take_turn(self, pipeline_plan: Plan, jobs: list[PendingJob]) -> _Turn:
        """Runs the actions on one pipeline's jobs until the turn is used up."""
        turn, deliveries, ends_at = _Turn([], [], []), 0, self._clock.monotonic() + _TURN_S
        started_at = self._clock.time()
        for index, job in enumerate(jobs):
            if index and (deliveries >= _DELIVERIES_PER_TURN or self._clock.monotonic() > ends_at):
                return turn._replace(rest=jobs[index:])
            plan = plan_for(job, pipeline_plan)
            # A small body is missing too, if the pipeline began to read bodies after the job was loaded.
            is_quick = (
                runs_inline(plan, job.size_bytes) and not (job.body is None and plan.reads_body) and not job.rescues
            )
            webhook = Webhook(job.id, Body(job.body or b"", job.content_type), job.context)
            if not (outcome := process_inline(plan, webhook) if is_quick else None):
                turn.for_sandbox.append(job)
                continue
            turn.done.append(Processed(job, plan, outcome, started_at))
            deliveries += len(outcome.recipients)
        return turn

    async def _finish(self, turns: list[_Turn]) -> None:
        if done := [each for turn in turns for each in turn.done]:
            await self._committer.commit(done)
        if jobs := [job for turn in turns for job in turn.for_sandbox]:
            await pending_jobs.leave_to_sandbox(self._db, [job.id for job in jobs])
            for pipeline_id in {job.pipeline_id for job in jobs}:
                self._backlog.add(JobGroup(pipeline_id, needs_sandbox=True))

    async def _split_in_sandbox(self, plan: Plan, job: PendingJob) -> None:
        async with self._sandbox.slot(job.pipeline_id, job.size_bytes):
            if stored := await get_stored_bodies(self._db, job.id, job.size_bytes):
                started_at = self._clock.time()
                done = Processed(job, plan, await self._run_actions(plan, job, stored.webhook), started_at)
                # A large body gets a commit of its own, so that small ones need not wait for it.
                is_large = job.size_bytes > LARGE_BYTES
                await (self._committer.commit([done]) if is_large else self._sandbox_commits.submit(done))

    async def _run_actions(self, plan: Plan, job: PendingJob, webhook: Webhook) -> Outcome:
        if job.rescues >= MOST_RESCUES:
            return await asyncio.to_thread(failure, plan, webhook, _KEEPS_DYING)
        return await self._sandbox.process(plan, webhook)
