"""Stores what attempts have shown of their subscribers: down, up again, gone, or asking for quiet."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import structlog

from shared.concurrency.tasks import spawn
from shared.delivery.policy.outages import HealthChange
from shared.runtime.replica import Replica
from shared.store.bulk import waiting
from shared.store.database import Database, DatabaseUnavailable
from shared.store.delivering import outages
from shared.store.delivering.outages import Evidence, Unavailability

log = structlog.get_logger()

_HOLD_RETRIES_TIMEOUT_S = 60


class HealthReport(NamedTuple):
    evidence: Evidence
    change: HealthChange | None
    was_answered: bool
    quiet_s: float


async def save_health_changes(replica: Replica, reports: Sequence[HealthReport]) -> None:
    """Subscribers that go down share one statement, since thousands may do so together. Raises DatabaseUnavailable."""
    db, unavailable = replica.hot_pool, dict[str, Unavailability]()
    for evidence, change, was_answered, quiet_s in reports:
        earlier = unavailable.get(id_ := evidence.subscriber_id)
        if change == "disabled" and await outages.disable_if_enabled(db, evidence):
            log.warning("subscriber disabled", subscriber_id=id_, cause=evidence.cause)
            spawn(_hold_retries(replica.admin_pool, id_))
        elif change == "up" and await outages.mark_up_if_down(db, evidence):
            log.warning("subscriber up", subscriber_id=id_, cause=evidence.cause)
        if earlier or change not in ("up", "disabled"):
            marks_down = change == "down" or bool(earlier and earlier.marks_down and change != "up")
            longest_quiet_s = max(quiet_s, earlier.quiet_s if earlier else 0)
            unavailable[id_] = Unavailability(*evidence, marks_down, was_answered, longest_quiet_s)
    if unavailable:
        probe_after_s = replica.timing.shortest_probe_interval_s
        for id_ in await outages.note_unavailability(db, list(unavailable.values()), probe_after_s):
            log.warning("subscriber down", subscriber_id=id_, cause=unavailable[id_].cause)


async def _hold_retries(database: Database, subscriber_id: str) -> None:
    """Lets the release loop fail a disabled subscriber's retries now.

    It runs in the background, since it may update many rows. If it fails, each retry still fails when it falls due.
    """
    with suppress(DatabaseUnavailable):
        async with database.session(_HOLD_RETRIES_TIMEOUT_S) as session:
            await waiting.hold_retries(session, [subscriber_id])
