"""The pipelines that have a label of their own in the metrics."""

from __future__ import annotations

from shared.store import queries
from shared.store.database import Executor


async def list_labelled_pipelines(db: Executor, most: int) -> dict[str, str]:
    """Returns each one's name by its id."""
    return await queries.by_id(db, "name", "list_labelled_pipelines", most=most)
