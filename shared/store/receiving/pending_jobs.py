"""Jobs from their acceptance until their actions have run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from shared.actions.plan import Plan
from shared.actions.process import Outcome
from shared.bounds import REPEAT_WINDOW_S
from shared.ids import first_id_at
from shared.store import queries
from shared.store.database import Executor

REPEAT_WINDOW = timedelta(seconds=REPEAT_WINDOW_S)
_FEW_JOBS = 16


class NewJob(NamedTuple):
    id: str
    pipeline_id: str
    pipeline_version: int
    idempotency_key: str | None
    event_type: str | None
    provider_event_id: str | None
    content_type: str | None
    forwarded_headers: str | None
    context: str
    body: bytes
    withheld: bool = False
    traceparent: str | None = None


class _AcceptedRow(NamedTuple):
    id: str
    original_id: str


class Accepted(NamedTuple):
    original_ids: dict[str, str]
    """For each job, its own id or that of the job that it repeats. A job whose pipeline has changed is absent."""

    @property
    def new_ids(self) -> list[str]:
        return [id_ for id_, original_id in self.original_ids.items() if id_ == original_id]


def oldest_repeatable_id() -> str:
    return first_id_at(datetime.now(UTC) - REPEAT_WINDOW)


async def accept_jobs(db: Executor, jobs: Sequence[NewJob]) -> Accepted:
    rows = await queries.rows(
        db.allowing_for(sum(len(job.body) for job in jobs)),
        _AcceptedRow,
        "accept_jobs_if_current",
        **queries.columns(NewJob, jobs),
        oldest_repeatable_id=oldest_repeatable_id(),
    )
    return Accepted({row.id: row.original_id for row in rows})


class PendingJob(NamedTuple):
    id: str
    pipeline_id: str
    pipeline_version: int
    """The pipeline's present version."""
    seq: int
    size_bytes: int
    content_type: str | None
    context: str
    body: bytes | None
    """None if it is large, or if the pipeline does not read it."""
    withheld: bool
    accepted_version: int
    only_subscriber_id: str | None
    """This field and the next two are set by a replay that has the actions run again."""
    ignores_when: bool
    earlier_status: Literal["failed", "filtered"] | None
    rescues: int
    traceparent: str | None


async def load_pending_jobs(
    db: Executor, job_ids: Sequence[str], most_body_bytes: int, *, are_claimed: bool = False
) -> list[PendingJob]:
    """Returns them oldest first."""
    return await queries.rows(
        db, PendingJob, "load_pending_jobs", job_ids=job_ids, most_body_bytes=most_body_bytes, are_claimed=are_claimed
    )


class JobGroup(NamedTuple):
    """A pipeline's pending jobs that need the sandbox, or its others. A job needs it once a splitter has found so."""

    pipeline_id: str
    needs_sandbox: bool


async def claim_oldest_jobs(
    db: Executor, group: JobGroup, limit: int, replica_id: str, except_ids: Collection[str]
) -> list[str]:
    return await queries.values(
        db, "claim_oldest_jobs", **group._asdict(), limit=limit, replica_id=replica_id, except_ids=list(except_ids)
    )


async def leave_to_sandbox(db: Executor, job_ids: Sequence[str]) -> None:
    await queries.execute(db, "leave_jobs_to_sandbox", job_ids=job_ids)


async def count_rescue(db: Executor, job_ids: Sequence[str]) -> None:
    await queries.execute(db, "count_job_rescue", job_ids=job_ids)


async def free_claimed_jobs(db: Executor, replica_id: str) -> None:
    await queries.execute(db, "free_claimed_jobs", replica_id=replica_id)


class OverdueGroup(NamedTuple):
    pipeline_id: str
    needs_sandbox: bool
    job_ids: list[str] | None
    """All of its jobs, if they are few, unclaimed, and need no sandbox."""

    @property
    def group(self) -> JobGroup:
        return JobGroup(self.pipeline_id, self.needs_sandbox)


async def find_overdue_groups(db: Executor, replica_id: str, overdue_s: float) -> list[OverdueGroup]:
    """Returns the groups that have a job of this age which no other splitter has claimed."""
    return await queries.rows(
        db, OverdueGroup, "find_overdue_groups", replica_id=replica_id, overdue_s=overdue_s, few=_FEW_JOBS
    )


class PayloadChange(NamedTuple):
    job_id: str
    content_type: str | None
    body: bytes | None
    """None leaves the body and its content type as they are."""
    withheld: bool
    split_version: int | None

    @classmethod
    def of(cls, job_id: str, was_withheld: bool, accepted_version: int, plan: Plan, outcome: Outcome) -> PayloadChange:
        body, content_type = outcome.payload or (None, None)
        withheld = was_withheld if outcome.withheld is None else outcome.withheld
        split_version = plan.actions_version if plan.actions_version > accepted_version else None
        return cls(job_id, content_type, body, withheld, split_version)


class NewResult(NamedTuple):
    job_id: str
    content_type: str | None
    body: bytes


class Ending(NamedTuple):
    """A delivery that ends without a request or, without a subscriber, a job that has no deliveries."""

    job_id: str
    subscriber_id: str | None
    pipeline_id: str
    status: Literal["failed", "filtered", "cancelled"]
    cause: str | None
    actions_ran: bool


class NewDelivery(NamedTuple):
    job_id: str
    subscriber_id: str
    pipeline_id: str
    seq: int
    order_key: int | None = None
    elements: bytes | None = None
    queue: int = 0
    state: Literal["preparing", "queued"] = "queued"

    @property
    def state_version(self) -> int:
        return 0


@dataclass
class Split:
    """All that the actions made of some jobs."""

    job_ids: list[str] = field(default_factory=list)
    payloads: list[PayloadChange] = field(default_factory=list)
    results: list[NewResult] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    deliveries: list[NewDelivery] = field(default_factory=list)


class SavedSplit(NamedTuple):
    job_ids: list[str]
    """The jobs that were still pending. The others had been split before, and nothing was stored for them."""
    queued_at: float


async def save_split(db: Executor, split: Split) -> SavedSplit:
    size_bytes = sum(len(each.body or b"") for each in split.payloads) + sum(len(each.body) for each in split.results)
    return await queries.row(
        db.allowing_for(size_bytes),
        SavedSplit,
        "split_jobs_if_pending",
        job_ids=split.job_ids,
        **queries.columns(PayloadChange, split.payloads, "payload_"),
        **queries.columns(NewResult, split.results, "result_"),
        **queries.columns(Ending, split.endings, "ending_"),
        **queries.columns(NewDelivery, split.deliveries, "delivery_"),
    )
