"""Keeps a migration from harming the replicas that are running."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import cycle

import asyncpg
import structlog

import sql
from shared.settings import SetupError
from shared.store import queries
from shared.store.database import Database, DatabaseUnavailable, Executor, Session
from shared.store.timeouts import limit_lock_waits
from shared.timing import Timing

log = structlog.get_logger()

# Autovacuum gives way only to a wait that outlasts deadlock_timeout, which is 1 s by default.
_LOCK_WAITS_MS = (200,) * 9 + (1500,)
_PAUSE_S = 0.3
_LOCK_CONFLICTS = (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError)


async def refuse_beside_older_replicas(db: Executor, missing: Sequence[sql.Migration]) -> None:
    """A replica sends heartbeats only once it has migrated, so all that do are older. Killed ones are waited out."""
    breaking = [each.name for each in missing if not each.is_backward_compatible]
    if not breaking or not await queries.value(db, "has_replicas_table"):
        return
    timeout_s = Timing().replica_timeout_s
    deadline = time.monotonic() + timeout_s + 1
    while roles := await queries.values(db, "list_running_roles", timeout_s=timeout_s):
        if time.monotonic() > deadline:
            raise SetupError(
                f"An older Fanpost is running ({', '.join(roles)}), and the migration {breaking[0]} would break it: "
                "stop all of its roles first."
            )
        await asyncio.sleep(_PAUSE_S)


async def transact_between_statements(
    database: Database, timeout_s: float, work: Callable[[Session], Awaitable[None]]
) -> None:
    """Runs the work in a transaction that waits only briefly for a lock, and starts it again until it gets them all.

    Every later statement on a table queues behind one that waits to alter it, as it would for the length of a backup.
    """
    for wait_ms in cycle(_LOCK_WAITS_MS):
        try:
            async with database.transaction(timeout_s, may_idle=True) as session:
                await limit_lock_waits(session, wait_ms)
                await work(session)
        except DatabaseUnavailable as error:
            if not isinstance(error.__cause__, _LOCK_CONFLICTS):
                raise
        else:
            return
        if wait_ms == max(_LOCK_WAITS_MS):
            log.warning("a migration is waiting for a table that is in use, as by a backup or a long transaction")
        await asyncio.sleep(_PAUSE_S)
