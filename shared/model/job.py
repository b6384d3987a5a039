"""A job, its deliveries and their attempts."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from shared.enums import JobStatus, SubscriberStatus
from shared.model.base import Id, Model
from shared.model.causes import without_message
from shared.model.secrecy import ShownFrom

DeliveryStatus = Literal["queued", "sending", "retrying", "held", "succeeded", "failed", "cancelled", "filtered"]
PayloadEncoding = Literal["json", "text", "base64", "withheld", "dropped"]
WaitReason = Literal[
    "queued",
    "retry",
    "paused",
    "down",
    "ordered",
    "rateLimit",
    "maxConcurrency",
    "busy",
    "replay",
    "retryAfter",
    "edit",
    "pull",
    "actions",
]

AdviceAction = Literal[
    "retry",
    "cancel",
    "replay",
    "replayAll",
    "reprocess",
    "resume",
    "enable",
    "editSubscriber",
    "editPipeline",
    "addSubscriber",
    "openJob",
]

MAX_EVENT_ID_CHARS = 255

_UNQUOTED_FOR_VIEWERS = ShownFrom("operator", without_message)


class Attempt(Model):
    subscriber_id: str
    subscriber_url: str
    """The display URL, as it was then."""
    attempt: int
    """Its number among the delivery's attempts, from 1."""
    success: bool
    status_code: int | None
    """Null if there was no HTTP answer."""
    error: str | None
    """Why it failed."""
    response_body: Annotated[str | None, ShownFrom("operator")]
    """The first 4 KiB of the answer. A viewer reads it as null, since an answer may repeat the body."""
    duration_ms: int
    attempted_at: datetime


class Waiting(Model):
    reason: WaitReason
    message: str
    until: datetime | None
    """When it is next looked at, if a clock decides that."""
    blocked_by: str | None = None
    """For `ordered`: the earlier job that it waits for."""


class Addressed(Model):
    subscriber_id: str
    subscriber_name: str | None
    subscriber_url: str
    """Its display URL."""


class Delivery(Addressed):
    subscriber_status: Literal[SubscriberStatus, "deleted"]
    status: DeliveryStatus
    attempts: int
    """The number of its attempts."""
    last_attempt_at: datetime | None
    duration_ms: int | None
    """How long the last attempt took."""
    error: str | None
    """Why it failed, or why its last attempt did."""
    reason: Annotated[str | None, _UNQUOTED_FOR_VIEWERS]
    """Why it was cancelled or filtered."""
    elements: list[int] | None
    """The indexes of the elements that the subscriber's `when` kept, if that is only a part of an array."""
    waiting: Waiting | None
    """While it is open: why it waits, and until when."""


class Skipped(Addressed):
    reason: Annotated[str, _UNQUOTED_FOR_VIEWERS]


class JobSummary(Model):
    id: str
    pipeline_id: str
    pipeline_name: str
    status: JobStatus
    error: Annotated[str | None, _UNQUOTED_FOR_VIEWERS]
    """Why it failed."""
    reason: Annotated[str | None, _UNQUOTED_FOR_VIEWERS]
    """Why it was cancelled or filtered."""
    event_type: str | None
    delivery_id: str | None
    """The provider's id for this webhook or, if it sent none, its Idempotency-Key."""
    size_bytes: int
    """The size of the payload."""
    repeat_count: int
    """How often the sender has sent this webhook again."""
    last_repeated_at: datetime | None
    bodies_dropped_at: datetime | None
    """Set once its pipeline's `bodyRetentionDays` has removed them. It can then no longer be sent."""
    created_at: datetime
    """When it was accepted."""


class ListedJob(JobSummary):
    delivery: Delivery | None = Field(None, exclude_if=lambda value: value is None)
    """If the list is narrowed to a subscriber: its delivery."""


class Advice(Model):
    message: str
    actions: list[AdviceAction]
    """What helps, in the order in which to do it. A verb goes to the subscriber, if one is named."""
    subscriber_id: str | None = None
    job_id: str | None = None
    """For `openJob`."""


class SubscriberResult(Model):
    """What some subscribers get after their own actions."""

    subscriber_ids: list[str]
    content_type: str | None
    result_encoding: PayloadEncoding
    result: Any = None


class Job(JobSummary):
    advice: list[Advice]
    """What is wrong, as a `message`, and the `actions` that would help."""
    content_type: str | None
    """The content type of the request."""
    headers: dict[str, str]
    """The request's headers, without credentials and signatures."""
    query: dict[str, str]
    """The request's query, without credentials and signatures."""
    subscribers: list[Delivery]
    """The delivery to each subscriber."""
    skipped: list[Skipped]
    """The first 100 of the subscribers that have no delivery, each with its `reason`."""
    skipped_count: int
    """The number of all subscribers that have no delivery."""
    deliveries: list[Attempt]
    """The last 1,000 attempts, oldest first."""
    attempt_count: int
    """The number of all attempts."""
    payload_encoding: PayloadEncoding
    """A body that is not JSON is shown as a string. `payloadNote` says why one is `withheld` or `dropped`."""
    payload_note: str | None
    """Why the payload is not shown, or what it lacks for a replay."""
    result_encoding: PayloadEncoding
    """The same for the result."""
    payload: Any = None
    """The body as it was received, less masked values. Numbers keep their exact text."""
    result: Any = None
    """What the pipeline's actions made."""
    subscriber_results: list[SubscriberResult] = []
    """What subscribers' own actions made. It holds up to 20 results, and fewer once they pass 8 MiB."""
    has_more_subscriber_results: bool
    """Whether some were left out. The parameter `subscriberId` gets any of them."""


class JobScope(Model):
    subscriber_id: Id | None = None
    """Only what concerns this subscriber."""
