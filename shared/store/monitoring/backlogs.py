"""Counts the jobs and deliveries that have not ended."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from shared.bounds import MOST_COUNTED
from shared.store import queries
from shared.store.database import Executor


class BacklogRow(NamedTuple):
    pending_jobs: int
    queued: int
    sending: int
    retrying: int
    held: int
    oldest_job_id: str | None


async def count_backlog(db: Executor) -> BacklogRow:
    return await queries.row(db, BacklogRow, "count_backlog")


async def count_subscriber_backlogs(db: Executor, subscriber_ids: Sequence[str]) -> dict[str, int]:
    """Counts each subscriber's open deliveries, up to MOST_COUNTED."""
    return await queries.by_id(
        db, "backlog", "count_subscriber_backlogs", subscriber_ids=subscriber_ids, most=MOST_COUNTED
    )


class PipelineBacklogRow(NamedTuple):
    pipeline_id: str
    state: Literal["pending", "queued", "sending", "retrying", "held"]
    size: int
    oldest_job_id: str


async def count_pipeline_backlogs(db: Executor) -> list[PipelineBacklogRow]:
    return await queries.rows(db, PipelineBacklogRow, "count_pipeline_backlogs")


async def count_backlogs(
    db: Executor, pipeline_ids: Collection[str], subscriber_ids: Collection[str]
) -> dict[str, int]:
    """Returns by id the pipelines' pending jobs and the subscribers' open deliveries, for those that have any."""
    ids = {"pipeline_ids": list(pipeline_ids), "subscriber_ids": list(subscriber_ids)}
    return await queries.by_id(db, "backlog", "count_backlogs", **ids)
