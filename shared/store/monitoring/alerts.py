"""Alerts that have been raised, and not yet sent."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from shared.store import queries
from shared.store.database import Session


class AlertGroup(NamedTuple):
    """The alerts of one type about one subscriber, or about one pipeline."""

    type: str
    subscriber_id: str | None
    subscriber_name: str | None
    display_url: str | None
    pipeline_id: str
    pipeline_name: str
    total: int
    raised_at: datetime
    job_id: str | None
    cause: str | None


async def take_alerts_if_due(session: Session, *, gathering_s: float, quiet_s: float) -> list[AlertGroup]:
    """Removes and returns the alerts of at most one type."""
    return await queries.rows(session, AlertGroup, "take_alerts_if_due", gathering_s=gathering_s, quiet_s=quiet_s)


class AlertPipeline(NamedTuple):
    id: str
    version: int


async def lock_alert_pipelines(session: Session) -> list[AlertPipeline]:
    return await queries.rows(session, AlertPipeline, "lock_alert_pipelines")


async def note_alert_jobs(session: Session, job_ids: Sequence[str]) -> None:
    """An alert tells of other pipelines, so no scope includes the pipeline of such a job while that is stored."""
    await queries.execute(session, "note_alert_jobs", job_ids=job_ids)
