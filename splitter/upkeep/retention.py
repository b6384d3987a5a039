"""Deletes jobs that ended longer ago than their retention period, in small batches."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from prometheus_client import Counter

from shared.settings import Settings
from shared.store.database import Database
from shared.store.deleting import retention
from shared.store.timeouts import TRANSACTION_TIMEOUT_S

_AT_A_TIME = 500
_PIPELINES_AT_A_TIME = 100
_SHORTEST_INTERVAL_S = 1
_LONGEST_INTERVAL_S = 10
_EXPIRED = Counter("fanpost_jobs_expired", "Jobs that retention has deleted.")


class Retention:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._default_days = database, settings.retention_days
        self._audit_period = timedelta(days=settings.audit_retention_days)
        period_s = timedelta(days=self._default_days).total_seconds()
        self.interval_s = min(max(period_s / 10, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)

    async def run_once(self) -> None:
        now = datetime.now(UTC)
        await self._delete_jobs(now)
        while await retention.delete_expired_idempotency_keys(self._database, _AT_A_TIME):
            pass
        while await retention.delete_old_audit_entries(self._database, now - self._audit_period, _AT_A_TIME):
            pass
        await retention.delete_leftovers(self._database)

    async def _delete_jobs(self, now: datetime) -> None:
        """A pipeline whose old jobs do not fit in a batch goes to the end of the line, so it holds up no other."""
        spans = await retention.list_old_spans(self._database, now, self._default_days)
        while spans:
            jobs = await retention.list_old_jobs(self._database, spans[:_PIPELINES_AT_A_TIME], _AT_A_TIME)
            async with self._database.transaction(TRANSACTION_TIMEOUT_S) as session:
                job_ids = [job.job_id for job in jobs]
                _EXPIRED.inc(await retention.delete_jobs_if_expired(session, job_ids, self._default_days))
            if len(jobs) < _AT_A_TIME:
                spans = spans[_PIPELINES_AT_A_TIME:]
            else:
                last = jobs[-1]
                spans = [*spans[last.span + 1 :], spans[last.span]._replace(after_id=last.job_id)]
