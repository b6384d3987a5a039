"""Cancels a subscriber's backlog, or gives it new order keys, in slices. Nothing is sent to it meanwhile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import sql
from shared.ids import FIRST_ID
from shared.store import queries
from shared.store.database import Executor, Session

_CANCELLED_AT_A_TIME = 2000


async def cancel_backlog(session: Session, subscriber_ids: Sequence[str], cause: str) -> None:
    """Cancels the first slice in the caller's transaction. A splitter cancels the rest."""
    await queries.execute(session, "begin_cancelling", subscriber_ids=subscriber_ids, cause=cause)
    await cancel_slice(session, subscriber_ids, FIRST_ID)


async def cancel_slice(session: Session, subscriber_ids: Sequence[str], from_id: str) -> str | None:
    """Returns the job's id at which the next slice begins, or None at the backlog's end."""
    await queries.execute(session, "lock_subscribers", subscriber_ids=subscriber_ids)
    query = sql.query("cancel_deliveries", note="note_cancelled")
    job_ids: list[str] = await queries.values(
        session, query, subscriber_ids=subscriber_ids, from_id=from_id, limit=_CANCELLED_AT_A_TIME
    )
    if len(job_ids) == _CANCELLED_AT_A_TIME:
        return job_ids[-1]
    await queries.execute(session, "end_cancelling_if_done", subscriber_ids=subscriber_ids)
    return None


class _Cancelling(NamedTuple):
    pipeline_id: str
    subscriber_ids: list[str]


async def list_cancelling_subscribers(db: Executor) -> dict[str, tuple[str, ...]]:
    """Returns their ids by pipeline."""
    rows = await queries.rows(db, _Cancelling, "list_cancelling_subscribers")
    return {row.pipeline_id: tuple(sorted(row.subscriber_ids)) for row in rows}


async def begin_reordering(session: Session, subscriber_ids: Sequence[str]) -> None:
    await queries.execute(session, "begin_reordering", subscriber_ids=subscriber_ids)


class Reordering(NamedTuple):
    subscriber_id: str
    pipeline_id: str
    since: datetime


async def list_reorderings(db: Executor) -> list[Reordering]:
    return await queries.rows(db, Reordering, "list_reordering_subscribers")


async def draw_job_seq(db: Executor) -> int:
    """Returns a number that is higher than the `seq` of every job that has been accepted so far."""
    return int(await queries.value(db, "draw_job_seq"))


async def has_pending_job_before(db: Executor, subscriber_id: str, seq: int) -> bool:
    return bool(await queries.value(db, "has_pending_job_before", subscriber_id=subscriber_id, seq=seq))


class OpenJob(NamedTuple):
    job_id: str
    size_bytes: int


async def list_open_jobs(db: Executor, subscriber_id: str, after_id: str, before_seq: int, limit: int) -> list[OpenJob]:
    """Returns the jobs of the subscriber's open deliveries that are replayed or come before the `seq`, oldest first."""
    bounds = {"after_id": after_id, "before_seq": before_seq, "limit": limit}
    return await queries.rows(db, OpenJob, "list_open_jobs", subscriber_id=subscriber_id, **bounds)


async def set_order_keys(db: Executor, reordering: Reordering, keys: Mapping[str, int | None]) -> bool:
    """Takes the keys by job. Returns whether all were set, which they are not if a notifier had locked a row."""
    columns = {"job_ids": list(keys), "order_keys": list(keys.values())}
    return not await queries.value(db, "set_order_keys_if_reordering", **reordering._asdict(), **columns)


async def end_reordering(db: Executor, reordering: Reordering) -> None:
    await queries.execute(db, "end_reordering_if_unchanged", **reordering._asdict())
