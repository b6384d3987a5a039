"""Gathers a replica's successes and failures, so that each subscriber and pipeline costs one write for each flush."""

from __future__ import annotations

import time
from dataclasses import dataclass

from shared.store.database import Database
from shared.store.monitoring.health import KEPT_OUTCOMES, HealthKind, LatestOutcomes, record_outcomes

_KEPT_BITS = 2**KEPT_OUTCOMES - 1
_ROWS_PER_STATEMENT = 500


@dataclass(slots=True)
class _Latest:
    recent: int = 0
    outcomes: int = 0
    last_success_at: float | None = None
    last_failure_at: float | None = None
    last_error: str | None = None
    last_failed_job_id: str | None = None
    first_failure_at: float | None = None


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._latest: dict[tuple[str, HealthKind], _Latest] = {}

    def note(
        self, kind: HealthKind, id_: str, error: str | None = None, job_id: str | None = None, at: float | None = None
    ) -> None:
        """An outcome without an error is a success. The error is shown and sent in alerts, so it quotes no payload."""
        if not (latest := self._latest.get((id_, kind))):
            latest = self._latest[id_, kind] = _Latest()
        latest.recent = (latest.recent << 1 | bool(error)) & _KEPT_BITS
        latest.outcomes += 1
        if error:
            latest.last_failure_at, latest.last_error, latest.last_failed_job_id = at or time.time(), error, job_id
            latest.first_failure_at = latest.first_failure_at or latest.last_failure_at
        else:
            latest.last_success_at = at or time.time()

    async def flush(self) -> None:
        """Outcomes that cannot be stored are dropped, since the next ones show the same health."""
        noted, self._latest = self._latest, {}
        rows = [
            LatestOutcomes(
                *key,
                each.recent,
                min(each.outcomes, KEPT_OUTCOMES),
                each.last_success_at,
                each.last_failure_at,
                each.last_error,
                each.last_failed_job_id,
                each.first_failure_at,
            )
            for key, each in noted.items()
        ]
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            await record_outcomes(self._database, rows[start : start + _ROWS_PER_STATEMENT])
