"""What tells this database, and its restored copies, from the database of another Fanpost."""

from __future__ import annotations

from shared.store import queries
from shared.store.database import Executor


async def get_installation(db: Executor) -> str:
    """Returns an empty text before the first migration."""
    has_table = await queries.value(db, "has_migrations_table")
    return (has_table and await queries.value(db, "get_installation")) or ""
