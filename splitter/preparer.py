"""Runs subscribers' own actions, after their jobs are split, so that a slow one delays no other subscriber."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from math import inf
from typing import NamedTuple
from weakref import WeakValueDictionary

from shared.actions.base import Stop
from shared.actions.delivery_body import DeliverySource
from shared.actions.sandbox import INLINE_BYTES, Sandbox, WorkerFailed
from shared.actions.subscriber_actions import ActionsResult, failed, run_actions
from shared.concurrency.clock import Clock
from shared.concurrency.slots import Capacity, FairSlots
from shared.concurrency.versioned_cache import VersionedCache
from shared.delivery.targets import Target, load_targets
from shared.expressions.work_limit import within
from shared.runtime.replica import Replica
from shared.store.database import DatabaseUnavailable
from shared.store.delivering import preparing
from shared.store.delivering.deliveries import DeliveryRef
from shared.store.delivering.preparing import PreparingDelivery, PreparingGroup
from shared.store.delivering.recovery import MOST_RESCUES
from shared.store.history.payloads import StoredBodies, get_stored_bodies, list_stored_bodies
from splitter.backlog import Backlog
from splitter.prepared import Prepared, PreparedCommitter, RunOutcome

_DELIVERIES_PER_JOB = 2
"""How many deliveries a claim takes for each job that the backlog asks for."""
_LARGE_BODY_KEY = 1
"""The sandbox key of all actions that are slow only because a body is large."""
_STEPS_PER_BYTE = 1
"""Actions that take more on a large body are slow in themselves, and get a group of their own."""
_COMMON_SHARE, _WHOLE_SHARE = Capacity(slots=4, size_bytes=0), Capacity(slots=8, size_bytes=0)
_WORK_BETWEEN_PAUSES_S = 0.002
_KEEPS_DYING = f"a splitter died or failed {MOST_RESCUES} times while it ran them. Its log says why."


class _Job(NamedTuple):
    id: str
    deliveries: list[PreparingDelivery]


class _Run(NamedTuple):
    """The deliveries of one job that share a run, because their subscribers' actions and their input are equal."""

    deliveries: list[PreparingDelivery]
    targets: list[Target]

    def work(self, stored: StoredBodies) -> partial[ActionsResult | Stop]:
        delivery, target = self.deliveries[0], self.targets[0]
        masks = target.history.late_masks(stored.pipeline_version, stored.split_version)
        source = DeliverySource(stored.webhook, stored.result, masks, delivery.elements)
        return partial(run_actions, target.plan, source)

    def ended_with(self, outcome: RunOutcome) -> Prepared:
        return Prepared(self.deliveries, self.targets, outcome)

    @property
    def own_keys(self) -> dict[DeliveryRef, int]:
        """Puts the deliveries in a group that only those with equal actions share."""
        digest = blake2b(self.targets[0].plan.actions_json, digest_size=7).digest()
        return {each.ref: _LARGE_BODY_KEY + 1 + int.from_bytes(digest) for each in self.deliveries}


class Preparer:
    def __init__(self, replica: Replica, sandbox: Sandbox, committer: PreparedCommitter, clock: Clock) -> None:
        self._replica, self._db, self._sandbox = replica, replica.hot_pool.retrying(), sandbox
        self._committer, self._clock = committer, clock
        self._targets = VersionedCache(partial(load_targets, self._db))
        self._shares: WeakValueDictionary[str, FairSlots] = WeakValueDictionary()
        self._backlog = Backlog(self._claim, self._prepare_or_count_failure, clock)

    def add(self, pipeline_id: str) -> None:
        self._backlog.add(PreparingGroup(pipeline_id))

    async def scan(self) -> None:
        """Finds what this replica did not split itself: replays, and another splitter's backlog."""
        for group in await preparing.find_preparing_groups(self._replica.hot_pool, self._replica.id):
            self._backlog.add(group)

    async def stop(self) -> None:
        await self._backlog.stop()
        with suppress(DatabaseUnavailable):
            await preparing.free_claims(self._replica.hot_pool, self._replica.id)

    async def _claim(self, group: PreparingGroup, most: int, except_ids: Collection[str]) -> list[_Job]:
        limit = most * _DELIVERIES_PER_JOB
        claimed = await preparing.claim_oldest(self._db, group, limit, self._replica.id, except_ids)
        if len(claimed) >= limit:
            self._backlog.add(group)
        by_job: defaultdict[str, list[PreparingDelivery]] = defaultdict(list)
        for each in claimed:
            by_job[each.job_id].append(each)
        return [_Job(*each) for each in by_job.items()]

    async def _prepare_or_count_failure(self, group: PreparingGroup, jobs: list[_Job]) -> list[_Job]:
        """After a failure of our own, each run is tried alone in the sandbox. One that keeps failing there ends."""
        deliveries = [each for job in jobs for each in job.deliveries]
        try:
            prepare = self._prepare_in_sandbox if group.needs_sandbox else self._prepare_inline
            if runs := await self._runs(group, deliveries):
                await prepare(group, runs)
        except Exception:
            await preparing.count_rescue(self._db, [each.ref for each in deliveries])
            raise
        return []

    async def _runs(self, group: PreparingGroup, deliveries: list[PreparingDelivery]) -> list[_Run]:
        """Ends the deliveries that can have no run, because their subscribers are deleted or cannot be read."""
        targets = await self._targets.get({each.subscriber_id: each.subscriber_version for each in deliveries})
        runs: defaultdict[tuple[object, ...], _Run] = defaultdict(lambda: _Run([], []))
        ended = []
        for each in deliveries:
            if not (target := targets.get(each.subscriber_id)):
                ended.append(Prepared([each], [], None))  # The release loop cancels it, if nothing else does.
            elif cause := target.error or (_KEEPS_DYING if each.rescues >= MOST_RESCUES else None):
                ended.append(Prepared([each], [target], failed(cause)))
            else:
                run = runs[each.job_id, target.plan.actions_json, each.elements]
                run.deliveries.append(each)
                run.targets.append(target)
        if ended:
            await self._committer.commit(group.pipeline_id, ended, self._clock.time())
        return list(runs.values())

    async def _prepare_inline(self, group: PreparingGroup, runs: list[_Run]) -> None:
        started_at = self._clock.time()
        small_ids = {run.deliveries[0].job_id for run in runs if run.deliveries[0].size_bytes <= INLINE_BYTES}
        bodies = {each.job_id: each for each in await list_stored_bodies(self._db, small_ids, 0)}
        done, slow, pauses_at = [], dict[DeliveryRef, int](), self._clock.monotonic() + _WORK_BETWEEN_PAUSES_S
        for run in runs:
            stored = bodies.get(run.deliveries[0].job_id)
            if run.targets[0].plan.chain.needs_sandbox or any(each.rescues for each in run.deliveries):
                slow |= run.own_keys
            elif not stored or len(stored.result_body or b"") > INLINE_BYTES:
                slow |= {each.ref: _LARGE_BODY_KEY for each in run.deliveries}
            elif outcome := within(run.work(stored)):
                done.append(run.ended_with(outcome))
            else:
                slow |= run.own_keys
            if self._clock.monotonic() > pauses_at:
                await asyncio.sleep(0)
                pauses_at = self._clock.monotonic() + _WORK_BETWEEN_PAUSES_S
        if done:
            await self._committer.commit(group.pipeline_id, done, started_at)
        await self._leave_to_sandbox(group, slow)

    async def _leave_to_sandbox(self, group: PreparingGroup, keys: dict[DeliveryRef, int]) -> None:
        if keys:
            await preparing.leave_to_sandbox(self._db, keys)
        for key in set(keys.values()):
            self._backlog.add(group._replace(sandbox_key=key))

    async def _prepare_in_sandbox(self, group: PreparingGroup, runs: list[_Run]) -> None:
        """The runs are all of one job. Pipelines share out the workers, and each one's lists of actions its share."""
        first = runs[0].deliveries[0]
        share = self._shares.setdefault(group.pipeline_id, FairSlots(common=_COMMON_SHARE, whole=_WHOLE_SHARE))
        async with share.slot(str(group.sandbox_key), 0), self._sandbox.slot(group.pipeline_id, first.size_bytes):
            if not (stored := await get_stored_bodies(self._db, first.job_id, first.size_bytes)):
                return
            steps = _STEPS_PER_BYTE * stored.size_bytes if group.sandbox_key == _LARGE_BODY_KEY else inf
            for run in runs:
                started_at = self._clock.time()
                try:
                    outcome = await self._sandbox.run_in_worker(
                        partial(within, run.work(stored), steps), stored.size_bytes
                    )
                except WorkerFailed as error:
                    outcome = failed(str(error))
                if outcome:
                    await self._committer.commit(group.pipeline_id, [run.ended_with(outcome)], started_at)
                else:
                    await self._leave_to_sandbox(group, run.own_keys)
