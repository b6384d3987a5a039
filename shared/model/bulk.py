"""The calls that act on many jobs, and the operations that carry them out."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import field_validator

from shared.enums import EndedJobStatus, JobStatus, OperationStatus, Verb
from shared.model.base import Id, Model
from shared.model.filters import JobCriteria, Page, Period, Selection

ReplayedDeliveries = Literal["all", "failed", "cancelled", "succeeded", "unsent", "byStatus"]


class BulkCall(Model):
    dry_run: bool = False
    """Only count the jobs, and change nothing."""


class JobCall(BulkCall):
    subscriber_id: Id | None = None
    """Only this subscriber's delivery."""


class BacklogCall(BulkCall, Period):
    """The period is that in which the jobs were accepted."""


class Backfill(BacklogCall):
    ignore_when: bool = False
    """Also send what the subscriber's `when` excludes."""


class Replay(BulkCall, JobCriteria):
    """Without a status, a delivery status, a text, an event type or a delivery id, it sends what has failed."""

    status: Literal[EndedJobStatus, "any"] | None = None
    """`failed` and `cancelled` send only the deliveries that ended so. `any` takes each job by its own status."""
    subscriber_id: Id | None = None
    """Send to this subscriber only."""
    ignore_when: bool = False
    """Also send what a subscriber's `when` excludes."""
    reprocess: bool = False
    """Run the pipeline's present actions on each stored payload, and send that result."""


class JobReplay(Replay):
    """Sends the failed deliveries again, or runs the actions again if they failed.

    A subscriber that is named gets the job whatever became of its delivery.
    """

    all: bool = False
    """Send to every subscriber."""


class Erasure(BulkCall, JobCriteria):
    """Without a filter, it erases all of the pipeline's jobs."""

    status: JobStatus | None = None
    """Jobs with this status."""

    @field_validator("*")
    @classmethod
    def _is_not_empty(cls, value: object) -> object:
        """An unset variable in a script would otherwise erase everything."""
        if value in ("", None):
            raise ValueError("is empty; leave it out to erase jobs whatever it is")
        return value


class BulkResult(Model):
    count: int
    """The number of jobs that the call acts on."""
    operation_id: str | None
    """Null for a dry run, and if there is nothing to do. A repeated call gets the first one's."""
    dry_run: bool
    is_exact: bool
    """False if `count` is only an upper or a lower bound."""
    reason: str | None
    """Why nothing is done, what is left out, or why the count is not exact."""


class BulkRequest(Model):
    """What an operation is to do, as it is stored."""

    verb: Verb
    selection: Selection
    subscriber_id: str | None = None
    """Only this subscriber's deliveries are acted on."""
    deliveries: ReplayedDeliveries = "all"
    """`byStatus` stands for those that failed or were cancelled if the job did so, and otherwise for all."""
    rerun_statuses: tuple[str, ...] = ()
    """A job that its actions stopped with one of these has its actions run again."""
    ignore_when: bool = False
    reprocess: bool = False
    since: datetime | None = None
    until: datetime | None = None

    @property
    def sends_again(self) -> bool:
        return self.verb in ("replay", "backfill")


class OperationPage(Page):
    status: OperationStatus | None = None
    """Only the operations with this status."""
    pipeline_id: Id | None = None
    """Only the operations on this pipeline."""


class BulkOperation(Model):
    id: str
    verb: Verb
    status: OperationStatus
    done: int
    """The number of jobs that it has acted on."""
    total: int | None
    """Null until its jobs have been counted. Jobs that turn out to need nothing are taken off at the end."""
    waiting: int
    """The deliveries that it has opened, and that have not been tried yet. Stopping it cancels them."""
    pipeline_id: str
    pipeline_name: str | None
    subscriber_id: str | None
    job_id: str | None
    created_at: datetime
    ended_at: datetime | None
