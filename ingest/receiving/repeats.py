"""Handles a repeated webhook, as from GitHub's Redeliver: counts it on the job, and resends what had failed."""

from __future__ import annotations

from functools import partial

from ingest.receiving.held_requests import HeldRequests, HoldingBatcher, Wait
from shared.actions.sandbox import Sandbox
from shared.bulk.replay import replay_jobs
from shared.model.bulk import BulkRequest
from shared.model.filters import Selection
from shared.runtime.replica import Replica
from shared.store.history.jobs import note_repeats
from shared.store.timeouts import TRANSACTION_TIMEOUT_S

_FAILURES = BulkRequest(verb="replay", selection=Selection(), deliveries="failed", rerun_statuses=("failed",))


class Repeats:
    def __init__(self, replica: Replica, sandbox: Sandbox, held: HeldRequests) -> None:
        self._replica, self._sandbox, self._held = replica, sandbox, held
        self._counts = HoldingBatcher(held, self._count, size=256)

    async def note(self, wait: Wait, job_id: str) -> None:
        if await self._counts.submit((wait, job_id)):
            await self._held.outlast(wait, partial(self._send_failures_again, job_id))

    async def _count(self, repeats: list[tuple[Wait, str]]) -> list[bool]:
        """Returns whether something has failed in each job."""
        job_ids = [job_id for _, job_id in repeats]
        failed = await note_repeats(self._replica.hot_pool, job_ids)
        return [job_id in failed for job_id in job_ids]

    async def _send_failures_again(self, job_id: str) -> None:
        async with self._replica.admin_pool.transaction(TRANSACTION_TIMEOUT_S, may_idle=True) as session:
            replayed = await replay_jobs(session, self._sandbox, [job_id], _FAILURES)
        self._replica.publisher.publish_soon(replayed.messages)
