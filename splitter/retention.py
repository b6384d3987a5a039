"""Deletes jobs that ended longer ago than the retention period, in small batches."""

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
        after_id, before = id_range(None, None)[0], datetime.now(UTC) - self._age
        while after_id := await self._delete_batch(after_id, before):
            pass
        while (await self._database.fetch("delete_expired_repeat_keys", oldest_repeatable_id(), _AT_A_TIME))[0][0]:
            pass
        await self._database.fetch("delete_leftovers")

    async def _delete_batch(self, after_id: str, before: datetime) -> str:
        """Returns where to go on from, past any jobs that ended later, or nothing at the end."""
        async with self._database.transaction(timeout_s=60) as session:
            ids: list[str] = [
                row[0] for row in await session.fetch("list_old_jobs", after_id, first_id_at(before), _AT_A_TIME)
            ]
            # They are checked again once they are locked, since a replay may have reopened one in between.
            if expired := ids and [row[0] for row in await session.fetch("lock_expired_jobs", ids, before)]:
                _EXPIRED.inc(await session.value("delete_jobs_if_expired", expired, before))
        return ids[-1] if len(ids) == _AT_A_TIME else ""
