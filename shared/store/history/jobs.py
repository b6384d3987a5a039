"""What is known of jobs: their statuses, their deliveries and their attempts."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from shared.enums import JobStatus, SubscriberStatus
from shared.model.job import DeliveryStatus
from shared.store import queries
from shared.store.database import Executor


class JobRow(NamedTuple):
    id: str
    pipeline_id: str
    pipeline_name: str
    event_type: str | None
    provider_event_id: str | None
    size_bytes: int
    repeat_count: int
    last_repeated_at: datetime | None
    bodies_dropped_at: datetime | None
    status: JobStatus
    error: str | None
    reason: str | None
    pipeline_version: int
    split_version: int | None
    may_be_masked: bool
    """False if the pipeline has never had a mask."""
    hides_event_type: bool
    hides_event_id: bool


async def summarize_jobs(db: Executor, ids: Sequence[str]) -> list[JobRow]:
    """Returns them newest first."""
    return await queries.rows(db, JobRow, "summarize_jobs", ids=ids)


async def note_repeats(db: Executor, job_ids: Sequence[str]) -> set[str]:
    """Returns the ids of the jobs in which something has failed."""
    return set(await queries.values(db, "note_repeats", job_ids=job_ids))


class AttemptRow(NamedTuple):
    subscriber_id: str
    url: str
    attempt: int
    status_code: int | None
    error: str | None
    response: bytes | None
    duration_ms: int
    attempted_at: datetime


async def list_attempts(
    db: Executor, job_id: str, subscriber_id: str | None = None, *, limit: int = 1000, offset: int = 0
) -> list[AttemptRow]:
    """Returns them oldest first."""
    page = {"limit": limit, "offset": offset}
    return await queries.rows(db, AttemptRow, "list_attempts", job_id=job_id, subscriber_id=subscriber_id, **page)


async def count_attempts(db: Executor, job_id: str, subscriber_id: str | None = None) -> int:
    return int(await queries.value(db, "count_attempts", job_id=job_id, subscriber_id=subscriber_id))


class DeliveryRow(NamedTuple):
    job_id: str
    subscriber_id: str
    subscriber_name: str | None
    display_url: str
    subscriber_status: Literal[SubscriberStatus, "deleted"]
    subscriber_cause: str | None
    status: Literal[DeliveryStatus, "preparing"]
    attempts: int
    last_attempt_at: datetime | None
    duration_ms: int | None
    error: str | None
    reason: str | None
    elements: bytes | None
    due_at: datetime | None
    blocked_by: str | None
    """The job of the first open delivery that comes before it in its order."""
    is_replayed: bool


async def list_deliveries(db: Executor, job_ids: Sequence[str], subscriber_id: str | None = None) -> list[DeliveryRow]:
    return await queries.rows(db, DeliveryRow, "list_deliveries", job_ids=job_ids, subscriber_id=subscriber_id)


class SkippedRow(NamedTuple):
    id: str
    was_added_later: bool
    has_new_when: bool
    total: int


async def list_skipped_subscribers(
    db: Executor, job_id: str, subscriber_id: str | None, limit: int
) -> list[SkippedRow]:
    return await queries.rows(
        db, SkippedRow, "list_skipped_subscribers", job_id=job_id, subscriber_id=subscriber_id, limit=limit
    )
