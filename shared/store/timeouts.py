"""Changes a timeout for the rest of one transaction."""

from __future__ import annotations

from shared.store import queries
from shared.store.database import Session


async def limit_lock_waits(session: Session, timeout_ms: int) -> None:
    await queries.execute(session, "limit_lock_waits", timeout_ms=timeout_ms)


async def allow_slow_work(session: Session, timeout_s: int) -> None:
    """Lets the transaction stand idle for this long between two statements."""
    await queries.execute(session, "allow_idle_transaction", timeout_s=timeout_s)
