"""Figures for one subscriber or pipeline, counted from its jobs when they are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shared.bounds import MOST_COUNTED
from shared.store import queries
from shared.store.database import Executor


class AttemptFigures(NamedTuple):
    attempts: int
    success_rate: float | None
    duration_p50_ms: int | None
    duration_p95_ms: int | None


async def summarize_attempts(db: Executor, subscriber_id: str, job_ids: Sequence[str]) -> AttemptFigures:
    return await queries.row(db, AttemptFigures, "summarize_attempts", subscriber_id=subscriber_id, job_ids=job_ids)


class BacklogFigures(NamedTuple):
    backlog: int
    retrying: int
    oldest_job_id: str | None


async def summarize_backlog(db: Executor, subscriber_id: str) -> BacklogFigures:
    return await queries.row(db, BacklogFigures, "summarize_backlog", subscriber_id=subscriber_id, most=MOST_COUNTED)


class StepFigures(NamedTuple):
    accepted: int
    failed_actions: int
    failed_deliveries: int


async def count_pipeline_traffic(db: Executor, pipeline_id: str, bound_ids: Sequence[str]) -> list[StepFigures]:
    """Returns the figures between each bound and the next."""
    steps = {"after_ids": bound_ids[:-1], "before_ids": bound_ids[1:]}
    return await queries.rows(db, StepFigures, "count_pipeline_traffic", pipeline_id=pipeline_id, **steps)


class PipelineFigures(NamedTuple):
    last_job_id: str | None
    pending_jobs: int
    backlog: int


async def summarize_pipeline(db: Executor, pipeline_id: str) -> PipelineFigures:
    return await queries.row(db, PipelineFigures, "summarize_pipeline", pipeline_id=pipeline_id, most=MOST_COUNTED)
