"""Deletes jobs with all that they hold."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import asyncpg
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random

from shared.store import queries
from shared.store.database import Executor, Session
from shared.store.delivering.subscriber_results import delete_subscriber_results
from shared.store.timeouts import limit_lock_waits

_BYTES_AT_A_TIME = 64 * 2**20
_ROWS_AT_A_TIME = 10_000
_LONGEST_LOCK_WAIT_MS = 50
_LONGEST_RETRYING_S = 8


class JobSize(NamedTuple):
    id: str
    size_bytes: int


def first_that_fit(jobs: Sequence[JobSize]) -> list[str]:
    """Returns the ids of as many as one transaction can delete without holding its locks for long."""
    count = sum(total <= _BYTES_AT_A_TIME for total in accumulate(job.size_bytes for job in jobs))
    return [job.id for job in jobs[: max(count, 1)]]


async def size_first_jobs(db: Executor, job_ids: Sequence[str]) -> list[JobSize]:
    """Returns the oldest of those that exist, as far as their deliveries and attempts are not too many."""
    return await queries.rows(db, JobSize, "size_first_jobs", job_ids=job_ids, most_rows=_ROWS_AT_A_TIME)


async def let_senders_repeat(session: Session, job_ids: Sequence[str]) -> None:
    """For jobs that are losing their bodies. If something in one was not delivered, a repeat must make a new job."""
    await queries.execute(session, "delete_idempotency_keys_of_unsuccessful_jobs", job_ids=job_ids)


async def delete_ended_jobs(session: Session, job_ids: Sequence[str]) -> int:
    """The jobs must be locked. Returns how many there were."""
    await let_senders_repeat(session, job_ids)
    await queries.execute(session, "delete_job_contents", job_ids=job_ids)
    await delete_subscriber_results(session, job_ids)
    return int(await queries.value(session, "delete_job_rows", job_ids=job_ids))


@retry(
    retry=retry_if_exception_type(asyncpg.LockNotAvailableError),
    stop=stop_after_delay(_LONGEST_RETRYING_S),
    wait=wait_random(0, 0.05),
    reraise=True,
)
async def erase_jobs(session: Session, job_ids: Sequence[str]) -> int:
    """Erases jobs in any state, and returns how many there were.

    Each statement waits for whoever is writing the rows that it deletes, and the next then sees what they added. A
    splitter's or notifier's batch may in turn be waiting for these. So this gives way early, and starts again.
    """
    async with session.savepoint():
        await limit_lock_waits(session, _LONGEST_LOCK_WAIT_MS)
        count = int(await queries.value(session, "delete_job_rows", job_ids=job_ids))
        for name in ("delete_pending_jobs", "delete_open_deliveries", "delete_idempotency_keys", "delete_job_contents"):
            await queries.execute(session, name, job_ids=job_ids)
        await delete_subscriber_results(session, job_ids)
    return count
