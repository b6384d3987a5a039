"""What a list or a bulk call is narrowed to."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from shared.bounds import DEFAULT_PAGE, LARGEST_PAGE
from shared.enums import DeliveryFilter, JobStatus, RejectionKind, SortOrder, SubscriberStatus
from shared.model.base import NO_NUL, Id, Model, Time

Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=NO_NUL, max_length=2000)]


class Page(Model):
    limit: int = Field(DEFAULT_PAGE, ge=1, le=LARGEST_PAGE)
    """The most items in the answer."""
    offset: int = Field(0, ge=0, le=1_000_000)
    """The number of items to skip."""


class AttemptPage(Page):
    limit: int = Field(LARGEST_PAGE, ge=1, le=LARGEST_PAGE)


class RejectionPage(Page):
    kind: RejectionKind | None = None
    """Without it, refusals and handshakes are listed. A probe is a plain GET or HEAD, as from an uptime check."""


class PipelinePage(Page):
    q: Text | None = None
    """A part of the name, in any case, or the id."""
    status: SubscriberStatus | None = None
    """`active` and `failing` are a pipeline's own. Any other finds the pipelines that have such a subscriber."""
    sort: SortOrder = "newest"
    """The order of the list. `status` puts trouble first."""


class SubscriberPage(Page):
    q: Text | None = None
    """A part of the name, the display URL or the pipeline's name, in any case, or the id."""
    status: SubscriberStatus | None = None
    """Only the subscribers with this status."""
    sort: SortOrder = "newest"
    """The order of the list. `status` puts trouble first."""


class Period(Model):
    since: Time | None = None
    """From this time on."""
    until: Time | None = None
    """Before this time."""


class JobCriteria(Period):
    """The filters of jobs, less the status, whose values differ between a list and a replay."""

    pipeline_id: Id | None = None
    """Jobs of this pipeline."""
    delivery_id: Text | None = None
    """Jobs with exactly this id: the provider's or, if it sent none, the Idempotency-Key."""
    event_type: Text | None = None
    """Jobs with exactly this event type."""
    subscriber_id: Id | None = None
    """Jobs that have a delivery to this subscriber."""
    delivery_status: DeliveryFilter | None = None
    """Jobs that have such a delivery. `waiting` includes `retrying`. `unsent` is what a backfill looks at."""
    q: Text | None = None
    """Jobs with this text in the body, the headers or the query, in any case, or with this id or delivery id."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.delivery_status == "unsent" and not self.subscriber_id:
            raise ValueError("the deliveryStatus `unsent` needs a subscriberId")
        return self

    def selection(self, status: JobStatus | None) -> Selection:
        return Selection(
            pipeline_id=self.pipeline_id,
            status=status,
            provider_event_id=self.delivery_id or None,
            event_type=self.event_type or None,
            subscriber_id=self.subscriber_id,
            delivery_status=self.delivery_status,
            q=self.q or None,
        )


class JobPage(Page, JobCriteria):
    status: JobStatus | None = None
    """Jobs with this status."""
    cursor: Id | None = None
    """The `nextCursor` of the page before."""


class Selection(Model):
    """A filter of jobs as the store takes it. Its period is kept apart, as a range of ids."""

    pipeline_id: str | None = None
    status: JobStatus | None = None
    provider_event_id: str | None = None
    event_type: str | None = None
    subscriber_id: str | None = None
    delivery_status: DeliveryFilter | None = None
    q: str | None = None
    job_id: str | None = None
    has_failure: bool = False
    """The actions or a delivery failed, even if another delivery is still open."""
    only_wanted: bool = False
    """Leaves out the `unsent` jobs that the subscriber's present `when` has skipped."""
    operation_id: str | None = None
    """Narrows `waiting` to the deliveries that this operation opened, and that have not been tried."""
