"""How subscribers and pipelines have been doing."""

from __future__ import annotations

from datetime import datetime

from shared.enums import TroubleStatus
from shared.model.base import Model
from shared.model.job import Waiting


class SubscriberHealth(Model):
    last_success_at: datetime | None = None
    last_failure_at: datetime | None = None
    last_error: str | None = None
    failing_since: datetime | None = None
    """Set while its recent attempts mostly fail."""


class Failures(Model):
    since: datetime
    last_failure_at: datetime
    last_error: str
    last_job_id: str | None


class PipelineHealth(Model):
    actions: Failures | None = None
    """Set while its actions fail."""
    signatures: Failures | None = None
    """Set while it refuses a run of signatures."""
    subscribers: dict[TroubleStatus, int] = {}
    """How many of its subscribers have each status other than `active`."""

    @property
    def is_failing(self) -> bool:
        return bool(self.actions or self.signatures or self.subscribers.keys() & {"failing", "down"})


class SubscriberActivity(Model):
    """The first four fields cover the attempts of its 200 newest jobs."""

    attempts: int
    success_rate: float | None
    """From 0 to 1."""
    duration_p50_ms: int | None
    duration_p95_ms: int | None
    backlog: int
    """Its open deliveries, counted up to 100,000."""
    retrying: int
    """Those among them that have been tried."""
    oldest_job_id: str | None
    oldest_at: datetime | None
    waiting: Waiting | None
    """Why the oldest waits."""


class PipelineTraffic(Model):
    at: datetime
    accepted: int
    failed_actions: int
    failed_deliveries: int
    """Both are counted at the time when their jobs were accepted."""


class PipelineActivity(Model):
    step_seconds: int
    traffic: list[PipelineTraffic]
    total: PipelineTraffic
    refused: int
    """How many of its last 100 rejections fall in this time."""
    last_accepted_at: datetime | None
    pending_jobs: int
    backlog: int
    """Its open deliveries. This and `pendingJobs` are counted up to 100,000."""
