"""Drops the bodies of jobs as their pipelines' `bodyRetentionDays` asks."""

from __future__ import annotations

import asyncio
import time
from datetime import datetime, timedelta

from prometheus_client import Counter

from shared.ids import created_at
from shared.store.database import Database
from shared.store.deleting import body_retention
from shared.store.deleting.body_retention import BodyState
from shared.store.deleting.erasure import first_that_fit
from shared.store.timeouts import TRANSACTION_TIMEOUT_S

_AT_A_TIME = 500
_SHORTEST_WAIT = timedelta(seconds=1)
_LONGEST_WAIT = timedelta(hours=1)
_WAITS_PER_AGE = 10
_REST_PER_WORK = 4
_LONGEST_REST_S = 1
_DROPPED = Counter("fanpost_bodies_dropped", "Jobs whose bodies were dropped before the job expired.")


def next_check_at(job: BodyState) -> datetime | None:
    """Returns the time at which the bodies go, or at which an open job is looked at again, or None if they stay."""
    if job.retention_days is None:
        return None
    period = timedelta(days=job.retention_days)
    if job.open_since:  # The wait grows with its age, so that a large backlog is not read again every second.
        wait = min(max((job.now - job.open_since) / _WAITS_PER_AGE, _SHORTEST_WAIT), _LONGEST_WAIT)
        return job.now + max(period, wait)
    if not period:
        return None if job.is_unsuccessful else job.now
    return (job.ended_at or created_at(job.job_id)) + period


class BodyRetention:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def run_once(self) -> None:
        """A sweep goes on only when no check is due. It rests after each step, so that live traffic hardly notices."""
        while True:
            started = time.monotonic()
            is_sweeping = await body_retention.advance_sweep(self._database, _AT_A_TIME)
            while await self._check_some():
                pass
            if not is_sweeping:
                return
            await asyncio.sleep(min(_REST_PER_WORK * (time.monotonic() - started), _LONGEST_REST_S))

    async def _check_some(self) -> bool:
        """Returns whether more may be due."""
        async with self._database.transaction(TRANSACTION_TIMEOUT_S) as session:
            if not (locked := await body_retention.lock_jobs_to_check(session, _AT_A_TIME)):
                return False
            # Only a statement after the lock sees a replay that was committed just before it.
            states = await body_retention.get_body_states(session, first_that_fit(locked))
            times = {job.job_id: next_check_at(job) for job in states}
            due_ids = {job.job_id for job in states if (at := times[job.job_id]) and at <= job.now}
            await body_retention.drop_bodies(session, list(due_ids))
            await body_retention.postpone_checks(session, {id_: at for id_, at in times.items() if id_ not in due_ids})
        _DROPPED.inc(len(due_ids))
        return len(locked) == _AT_A_TIME or len(states) < len(locked)
