"""The time limits of transactions that differ from their pool's."""

from __future__ import annotations

from shared.store import queries
from shared.store.database import Session

TRANSACTION_TIMEOUT_S = 60
"""For a slice, for a search, and for a change through the API, which may save 20,000 subscribers."""


async def limit_lock_waits(session: Session, timeout_ms: int) -> None:
    """Holds until the transaction ends."""
    await queries.execute(session, "limit_lock_waits", timeout_ms=timeout_ms)
