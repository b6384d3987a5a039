"""Opens finished work again. A large replay is a stored range of jobs, worked through a slice at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sql
from shared.store.database import Session

_DELIVERIES_PER_SLICE = 500


class Selection(NamedTuple):
    pipeline_id: str
    subscriber_id: str | None
    after_id: str
    before_id: str
    status: str


class Reopened(NamedTuple):
    jobs: int
    pending_ids: list[str]
    """The jobs whose actions are to run again. The caller publishes them after the commit."""
    queued_at: float


async def reopen(
    session: Session,
    job_ids: Sequence[str],
    subscriber_id: str | None,
    *,
    rerun: Sequence[str],
    widen: bool,
    overrule_when: bool = False,
) -> Reopened:
    """To be called in a transaction. `rerun` lists the statuses of stopped jobs whose actions run again."""
    kept = [row["id"] for row in await session.fetch("keep_jobs", job_ids)]
    resent = await session.value("reopen_deliveries", kept, subscriber_id, widen, overrule_when)
    pending = await session.fetch("rerun_stopped_jobs", kept, rerun)
    return Reopened(resent + len(pending), [row["job_id"] for row in pending], pending[0][1] if pending else 0)


def _replayable(status: str) -> str:
    return f"({sql.queries()[f'replayable_{status}']}) replayable"


async def count_replayable(session: Session, selection: Selection) -> int:
    return int(
        await session.connection.fetchval(f"select count(*) from {_replayable(selection.status)}", *selection[:4])
    )


async def advance_replay(session: Session, replay_id: str | None = None) -> Reopened | None:
    """Does the next slice of this replay or of any, in the caller's transaction. None if there is none to do now."""
    if not (rows := await session.fetch("lock_replay", replay_id)):
        return None
    id_, *fields, subscribers = rows[0]
    selection = Selection(*fields)
    size = max(1, _DELIVERIES_PER_SLICE // (1 if selection.subscriber_id else max(subscribers, 1)))
    query = f"select job_id::text from {_replayable(selection.status)} order by replayable.job_id limit $5"
    job_ids = [row[0] for row in await session.connection.fetch(query, *selection[:4], size)]
    if len(job_ids) < size:
        await session.fetch("finish_replay", id_)
    else:
        await session.fetch("advance_replay", id_, job_ids[-1])
    widen = selection.status == "completed"
    return await reopen(session, job_ids, selection.subscriber_id, rerun=[selection.status], widen=widen)
