"""Deletes finished jobs that have expired, in small batches."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from prometheus_client import Counter

from shared.ids import first_id_at, id_range
from shared.runtime.replica import Replica
from shared.store.jobs import oldest_repeatable_id

_AT_A_TIME = 500
_EXPIRED = Counter("fanpost_jobs_expired", "Jobs that retention has deleted.")


class Retention:
    def __init__(self, replica: Replica) -> None:
        self._database = replica.queries
        self._age = timedelta(days=replica.settings.retention_days)
        self.interval_s = min(max(self._age.total_seconds() / 10, 1), 10)

    async def run_once(self) -> None:
        after_id, before_id = id_range(None, None)[0], first_id_at(datetime.now(UTC) - self._age)
        while after_id := await self._delete_batch(after_id, before_id):
            pass
        while (await self._database.fetch("delete_expired_repeat_keys", oldest_repeatable_id(), _AT_A_TIME))[0][0]:
            pass
        await self._database.fetch("delete_leftovers")

    async def _delete_batch(self, after_id: str, before_id: str) -> str:
        """Answers where to go on from, past any unfinished jobs, or nothing at the end."""
        async with self._database.transaction(timeout_s=60) as session:
            # Locked first and checked afterwards, so that a replay cannot reopen a job in between.
            ids: list[str] = [
                row[0] for row in await session.fetch("lock_expired_jobs", after_id, before_id, _AT_A_TIME)
            ]
            if ids:
                _EXPIRED.inc(await session.value("delete_jobs_if_finished", ids))
        return ids[-1] if len(ids) == _AT_A_TIME else ""
