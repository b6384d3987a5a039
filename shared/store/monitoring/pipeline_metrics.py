"""The pipelines that have a label of their own in the metrics."""

from __future__ import annotations

from typing import NamedTuple

from shared.store import queries
from shared.store.database import Executor


class _Labelled(NamedTuple):
    id: str
    name: str


async def list_labelled_pipelines(db: Executor, most: int) -> dict[str, str]:
    """Returns each one's name by its id."""
    return dict(await queries.rows(db, _Labelled, "list_labelled_pipelines", most=most))
