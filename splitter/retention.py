"""Deletes jobs that ended longer ago than the retention period, in small batches."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from prometheus_client import Counter

from shared.ids import FIRST_ID
from shared.store import retention
from shared.store.database import Database

_AT_A_TIME = 500
_BATCH_TIMEOUT_S = 60
_EXPIRED = Counter("fanpost_jobs_expired", "Jobs that retention has deleted.")


class Retention:
    def __init__(self, database: Database, period: timedelta) -> None:
        self._database, self._period = database, period
        self.interval_s = min(max(period.total_seconds() / 10, 1), 10)

    async def run_once(self) -> None:
        after_id, before = FIRST_ID, datetime.now(UTC) - self._period
        while job_ids := await retention.list_old_jobs(self._database, after_id, before, _AT_A_TIME):
            async with self._database.transaction(_BATCH_TIMEOUT_S) as session:
                _EXPIRED.inc(await retention.delete_jobs_if_expired(session, job_ids, before))
            after_id = job_ids[-1]
        while await retention.delete_expired_idempotency_keys(self._database, _AT_A_TIME):
            pass
        await retention.delete_leftovers(self._database)
