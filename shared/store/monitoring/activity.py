"""Figures for one subscriber or pipeline, counted from its jobs when they are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from shared.bounds import MOST_COUNTED
from shared.ids import LAST_ID, first_id_at
from shared.store import queries
from shared.store.database import Executor

_SAMPLED_JOBS = 100
_SAMPLED_DELIVERIES_PER_JOB = 5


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


class ScopeStep(NamedTuple):
    step: int
    """The index of its start."""
    accepted: int
    delivered: int
    failed: int


async def count_scope_traffic(db: Executor, starts: Sequence[datetime]) -> list[ScopeStep]:
    """Counts the traffic of the executor's scope. Steps without any are left out."""
    start_ids = list(map(first_id_at, starts))
    return await queries.rows(db, ScopeStep, "count_scope_traffic", starts=starts, start_ids=start_ids)


class LatencySample(NamedTuple):
    step: int
    bound_ms: int
    deliveries: int


async def sample_scope_latencies(
    db: Executor, starts: Sequence[datetime], bounds_ms: Sequence[int]
) -> list[LatencySample]:
    """Counts some deliveries of each step, by the greatest bound that their latency reaches."""
    ids = [*map(first_id_at, starts), LAST_ID]
    sample = {"jobs": _SAMPLED_JOBS, "deliveries": _SAMPLED_DELIVERIES_PER_JOB, "bounds_ms": bounds_ms}
    return await queries.rows(
        db, LatencySample, "sample_scope_latencies", after_ids=ids[:-1], before_ids=ids[1:], **sample
    )
