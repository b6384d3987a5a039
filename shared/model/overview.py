"""The state of the whole system."""

from __future__ import annotations

from datetime import datetime

from pydantic import Field

from shared.bounds import DEFAULT_OVERVIEW_MINUTES, MOST_OVERVIEW_MINUTES
from shared.enums import RoleName, TroubleStatus
from shared.model.base import Model


class Window(Model):
    minutes: int = Field(DEFAULT_OVERVIEW_MINUTES, ge=1, le=MOST_OVERVIEW_MINUTES)


class Traffic(Model):
    at: datetime
    accepted: int
    delivered: int
    failed: int
    """Failed attempts."""
    latency_p50_ms: float | None
    """From acceptance to a successful first attempt, estimated from a histogram."""
    latency_p95_ms: float | None


class Backlog(Model):
    pending_jobs: int
    queued: int
    """Deliveries that only wait for a notifier: the figure to scale notifiers on."""
    sending: int
    retrying: int
    held: int
    oldest_job_id: str | None
    oldest_at: datetime | None


class LiveReplica(Model):
    role: RoleName
    host: str
    pid: int
    started_at: datetime


class TroubledSubscriber(Model):
    id: str
    pipeline_id: str
    name: str | None
    url: str
    """Its display URL."""
    since: datetime | None


class Trouble(Model):
    status: TroubleStatus
    cause: str | None
    count: int
    subscribers: list[TroubledSubscriber]
    """The first 20."""


class Overview(Model):
    step_seconds: int
    traffic: list[Traffic]
    total: Traffic
    backlog: Backlog
    replicas: list[LiveReplica]
    trouble: list[Trouble]
