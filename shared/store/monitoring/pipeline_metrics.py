"""The pipelines that have a label of their own in the metrics, and each pipeline's backlog."""

from __future__ import annotations

from typing import Literal, NamedTuple

from shared.store import queries
from shared.store.database import Executor


class _Labelled(NamedTuple):
    id: str
    name: str


async def list_labelled_pipelines(db: Executor, most: int) -> dict[str, str]:
    """Returns each one's name by its id."""
    return dict(await queries.rows(db, _Labelled, "list_labelled_pipelines", most=most))


class PipelineBacklogRow(NamedTuple):
    pipeline_id: str
    state: Literal["pending", "queued", "sending", "retrying", "held"]
    size: int
    oldest_job_id: str


async def count_pipeline_backlogs(db: Executor) -> list[PipelineBacklogRow]:
    return await queries.rows(db, PipelineBacklogRow, "count_pipeline_backlogs")
