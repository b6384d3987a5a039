"""A webhook that comes again, as after GitHub's Redeliver: the job notes it, and what had failed is sent again."""

from __future__ import annotations

from shared.actions.sandbox import Sandbox
from shared.broker.messages import to_splitters
from shared.runtime.batches import Batcher
from shared.runtime.replica import Replica
from shared.store.replays import FAILURES, reopen

_TIMEOUT_S = 60


class Repeats:
    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._replica, self._sandbox = replica, sandbox
        self._counts = Batcher(self._count, size=256, pause_s=0.004)

    async def note(self, job_id: str) -> None:
        if await self._counts.submit(job_id):
            await self._send_failures_again(job_id)

    async def _count(self, job_ids: list[str]) -> list[bool]:
        """Returns whether something has failed in each job."""
        failed = {row["job_id"] for row in await self._replica.batches.fetch("note_repeats", job_ids)}
        return [job_id in failed for job_id in job_ids]

    async def _send_failures_again(self, job_id: str) -> None:
        async with self._replica.queries.transaction(_TIMEOUT_S) as session:
            reopening, queued_at = await reopen(session, self._sandbox, [job_id], FAILURES)
        self._replica.publisher.publish_soon(to_splitters(reopening.rerun_ids, queued_at))
