"""The recent outcomes of each subscriber's attempts, and of each pipeline's actions and signature checks."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from shared.enums import PipelineFault, TroubleStatus
from shared.model.health import Failures, PipelineHealth, SubscriberHealth
from shared.store import queries
from shared.store.database import Executor

HealthKind = Literal["deliveries", PipelineFault]
KEPT_OUTCOMES = 8


class LatestOutcomes(NamedTuple):
    """Times are Unix seconds."""

    id: str
    kind: HealthKind
    recent: int
    """A bit for each outcome, with the newest lowest. A failure is a 1."""
    outcomes: int
    last_success_at: float | None
    last_failure_at: float | None
    last_error: str | None
    last_failed_job_id: str | None
    first_failure_at: float | None


async def record_outcomes(db: Executor, latest: Sequence[LatestOutcomes]) -> None:
    """An upsert sees only its table's columns, so it looks the numbers of outcomes up in a JSON object."""
    counts = json.dumps({each.kind + each.id: each.outcomes for each in latest})
    await queries.execute(db, "record_outcomes", **queries.columns(LatestOutcomes, sorted(latest)), counts=counts)


async def forget_refused_signatures(db: Executor, pipeline_id: str) -> None:
    """For a pipeline whose source has changed. Earlier refusals say nothing about its new settings."""
    await queries.execute(db, "forget_refused_signatures", id=pipeline_id)


class _SubscriberRow(NamedTuple):
    id: str
    last_success_at: datetime | None
    last_failure_at: datetime | None
    last_error: str | None
    failing_since: datetime | None


async def get_subscriber_health(db: Executor, ids: Collection[str]) -> dict[str, SubscriberHealth]:
    """Leaves out the subscribers that have had no attempt."""
    rows = await queries.rows(db, _SubscriberRow, "get_subscriber_health", ids=list(ids)) if ids else []
    return {row.id: SubscriberHealth(**dict(zip(row._fields[1:], row[1:], strict=True))) for row in rows}


class FailingPipelineRow(NamedTuple):
    id: str
    name: str
    kind: PipelineFault
    failing_since: datetime
    last_failure_at: datetime
    last_error: str
    last_failed_job_id: str | None

    @property
    def failures(self) -> Failures:
        return Failures(
            since=self.failing_since,
            last_failure_at=self.last_failure_at,
            last_error=self.last_error,
            last_job_id=self.last_failed_job_id,
        )


async def list_failing_pipelines(db: Executor, limit: int) -> list[FailingPipelineRow]:
    return await queries.rows(db, FailingPipelineRow, "list_failing_pipelines", ids=None, limit=limit)


class _Count(NamedTuple):
    pipeline_id: str | None
    status: TroubleStatus
    subscribers: int


async def get_pipeline_health(db: Executor, ids: Sequence[str]) -> dict[str, PipelineHealth]:
    subscribers: dict[str | None, dict[TroubleStatus, int]] = {id_: {} for id_ in ids}
    for count in await queries.rows(db, _Count, "count_troubled_subscribers", pipeline_ids=ids):
        subscribers[count.pipeline_id][count.status] = count.subscribers
    failing = await queries.rows(db, FailingPipelineRow, "list_failing_pipelines", ids=ids, limit=None)
    failures = {(row.id, row.kind): row.failures for row in failing}
    return {
        id_: PipelineHealth(
            actions=failures.get((id_, "actions")),
            signatures=failures.get((id_, "signatures")),
            subscribers=subscribers[id_],
        )
        for id_ in ids
    }


async def count_troubled_subscribers(db: Executor) -> dict[TroubleStatus, int]:
    counts = await queries.rows(db, _Count, "count_troubled_subscribers", pipeline_ids=None)
    return {each.status: each.subscribers for each in counts}


class TroubledRow(NamedTuple):
    id: str
    pipeline_id: str
    name: str | None
    display_url: str
    status: TroubleStatus
    cause: str | None
    since: datetime | None
    total: int
    """How many subscribers have this status and cause."""


async def list_troubled_subscribers(db: Executor, few: int) -> list[TroubledRow]:
    """Returns up to `few` of each status and cause, grouped by those."""
    return await queries.rows(db, TroubledRow, "list_troubled_subscribers", few=few)


async def raise_health_alerts(db: Executor, wait_s: float) -> None:
    """A subscriber must have been failing, or well again, for `wait_s`."""
    await queries.execute(db, "raise_subscriber_health_alerts", wait_s=wait_s)
    await queries.execute(db, "raise_pipeline_health_alerts")
