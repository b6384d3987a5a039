"""The verb that removes jobs."""

from __future__ import annotations

from collections.abc import Sequence

from shared.bulk.effects import Effect
from shared.store.database import Session
from shared.store.deleting import erasure


async def erase_jobs(session: Session, job_ids: Sequence[str]) -> Effect:
    if not (first_ids := erasure.first_that_fit(await erasure.size_first_jobs(session, job_ids))):
        return Effect(0)
    unfinished_id = min((id_ for id_ in job_ids if id_ > first_ids[-1]), default=None)
    return Effect(await erasure.erase_jobs(session, first_ids), unfinished_id=unfinished_id)
