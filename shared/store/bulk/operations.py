"""Bulk operations: what each is to do, and how far it has come."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sql
from shared.bounds import MOST_COUNTED
from shared.enums import OperationStatus
from shared.ids import first_id_at, id_range, new_id
from shared.model.bulk import BulkRequest, OperationPage
from shared.store import queries
from shared.store.configuration.stored_settings import read_settings
from shared.store.database import Executor, Session
from shared.store.history.selections import IdRange


class StoredOperation(NamedTuple):
    id: str
    pipeline_id: str
    request: str
    """JSON."""
    after_id: str
    """Moves up as the jobs are worked through."""
    before_id: str
    status: OperationStatus = "running"
    done: int = 0
    total: int | None = None
    idempotency_key: str | None = None
    ended_at: datetime | None = None

    @classmethod
    def of(cls, request: BulkRequest, idempotency_key: str | None = None) -> StoredOperation:
        """Jobs that are accepted from now on are not part of it. One that is named is, whatever the clocks say."""
        assert request.selection.pipeline_id
        after_id, before_id = id_range(request.since, request.until)
        if not request.selection.job_id:
            before_id = min(before_id, first_id_at(datetime.now(UTC) + timedelta(milliseconds=1)))
        stored = request.model_dump_json(exclude_defaults=True)
        return cls(
            new_id(), request.selection.pipeline_id, stored, after_id, before_id, idempotency_key=idempotency_key
        )

    @property
    def wanted(self) -> BulkRequest:
        return read_settings(BulkRequest, self.request)

    @property
    def rest(self) -> IdRange:
        return IdRange(self.after_id, self.before_id, oldest_first=True)


def _with_columns(name: str) -> sql.Query:
    return sql.query(name, columns="operation_columns")


async def save_operation(session: Session, operation: StoredOperation) -> None:
    await queries.execute(session, "save_operation", **operation._asdict(), sends_again=operation.wanted.sends_again)


async def find_earlier_operation(session: Session, new: StoredOperation) -> str | None:
    """Returns the id of the operation that this one repeats. Transactions with equal requests take turns from here on.

    A second retry or cancel does no harm, so only an idempotency key makes it a repeat. A replay or a backfill is one
    while the first runs. A replay of what has succeeded is one until the first's deliveries have been tried.
    """
    request = new.wanted
    repeats_successes = request.verb == "replay" and request.deliveries not in ("failed", "cancelled")
    await queries.execute(session, "lock_request", request=new.request)
    found: str | None = await queries.value(
        session,
        "find_earlier_operation",
        **new._asdict(),
        sends_again=request.sends_again,
        repeats_successes=repeats_successes,
    )
    return found


async def lock_next_operation(session: Session) -> StoredOperation | None:
    return await queries.first(session, StoredOperation, _with_columns("lock_next_operation"))


async def lock_operation(session: Session, id_: str) -> StoredOperation | None:
    return await queries.first(session, StoredOperation, _with_columns("lock_operation"), id=id_)


async def list_operations(db: Executor, page: OperationPage, id_: str | None = None) -> list[StoredOperation]:
    """Returns them newest first."""
    return await queries.rows(db, StoredOperation, _with_columns("list_operations"), **vars(page), id=id_)


async def count_operations(db: Executor, page: OperationPage) -> int:
    return int(await queries.value(db, "count_operations", **vars(page)))


async def count_untried_deliveries(db: Executor, ids: Sequence[str]) -> dict[str, int]:
    """Counts those that each operation has opened, up to MOST_COUNTED. A job whose actions are to run again is one."""
    return await queries.by_id(db, "waiting", "count_untried_by_operation", ids=ids, most=MOST_COUNTED)


async def note_failure(db: Executor, id_: str, most: int) -> None:
    """The operation ends as failed after this many failures in a row."""
    await queries.execute(db, "note_operation_failure", id=id_, most=most)


async def may_leave_jobs_out(db: Executor, request: BulkRequest) -> bool:
    scope = {"pipeline_id": request.selection.pipeline_id, "subscriber_id": request.subscriber_id}
    return bool(await queries.value(db, "may_leave_jobs_out", **scope, ignore_when=request.ignore_when))
