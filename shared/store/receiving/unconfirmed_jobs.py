"""Jobs whose commit got no answer, and so may or may not be stored."""

from __future__ import annotations

from collections.abc import Sequence

import asyncpg

from shared.store import queries
from shared.store.database import DatabaseUnavailable, Executor
from shared.store.receiving.pending_jobs import Accepted, NewJob, accept_jobs


async def accept_jobs_unless_stored(db: Executor, jobs: Sequence[NewJob]) -> Accepted:
    """Those that are stored count as accepted, even if their pipeline has changed since."""
    stored = {id_: id_ for id_ in await queries.values(db, "find_stored_jobs", ids=[job.id for job in jobs])}
    try:
        accepted = await accept_jobs(db, [job for job in jobs if job.id not in stored])
    except asyncpg.UniqueViolationError as error:  # The next try finds the jobs stored.
        raise DatabaseUnavailable("an earlier commit of these jobs has only now ended") from error
    return Accepted(stored | accepted.original_ids)
