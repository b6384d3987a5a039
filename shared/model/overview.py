"""The state of the whole system."""

from __future__ import annotations

from datetime import datetime, timedelta
from math import ceil

from pydantic import Field

from shared.bounds import DEFAULT_OVERVIEW_MINUTES, MOST_OVERVIEW_MINUTES
from shared.enums import PipelineFault, RoleName, TroubleStatus
from shared.model.base import Model
from shared.model.health import Failures
from shared.model.keys import CallingKey

_MOST_STEPS = 96


class Window(Model):
    minutes: int = Field(DEFAULT_OVERVIEW_MINUTES, ge=1, le=MOST_OVERVIEW_MINUTES)
    """How far back to look."""

    @property
    def step(self) -> timedelta:
        return timedelta(minutes=ceil(self.minutes / _MOST_STEPS))

    def step_starts(self, now: datetime) -> list[datetime]:
        """The last step ends with the present minute."""
        end = now.replace(second=0, microsecond=0) + timedelta(minutes=1)
        return [end - left * self.step for left in range(ceil(timedelta(minutes=self.minutes) / self.step), 0, -1)]


class Traffic(Model):
    at: datetime
    accepted: int
    delivered: int
    failed: int
    """Failed attempts."""
    latency_p50_ms: float | None
    """From acceptance to a successful first attempt, rounded down by up to a fifth. Backfills do not count."""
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
    counted_at: datetime
    """A large backlog is counted at most every 10 s."""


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


class FailingPipeline(Failures):
    id: str
    name: str
    fault: PipelineFault


class Problem(Model):
    code: str
    """`broker_down`, `no_splitter` or `no_notifier`."""
    message: str


class Overview(Model):
    """For a key with `pipelineIds`, the figures cover only those, and a delivery counts when its job was accepted."""

    key: CallingKey
    """The key that made this call."""
    problems: list[Problem]
    """What holds up every pipeline."""
    step_seconds: int
    traffic: list[Traffic]
    total: Traffic
    backlog: Backlog
    replicas: list[LiveReplica]
    trouble: list[Trouble]
    failing_pipelines: list[FailingPipeline]
    """The 100 that failed last."""
