"""Opens finished work again. A large replay is a stored range of jobs, worked through a slice at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import sql
from shared.actions.plan import Route
from shared.actions.process import Webhook, route_stored
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.body.reading import Body
from shared.model.subscriber import SubscriberSettings
from shared.store.database import Row, Session, columns

_DELIVERIES_PER_SLICE = 500
_BYTES_PER_SLICE = 32 * 2**20
"""Of bodies that a `when` is evaluated on. It keeps a slice's transaction within its time limit."""
_BY_DELIVERY = ("failed", "cancelled")


class Wanted(NamedTuple):
    """What a replay sends of each job."""

    delivery_status: str | None
    """Only the deliveries that ended so. None stands for every subscriber."""
    rerun_statuses: tuple[str, ...]
    """Jobs that their actions stopped so have their actions run again."""
    subscriber_id: str | None = None
    ignore_when: bool = False


FAILURES = Wanted("failed", ("failed",))


class Selection(NamedTuple):
    pipeline_id: str
    subscriber_id: str | None
    after_id: str
    before_id: str
    status: str
    ignore_when: bool

    @property
    def wanted(self) -> Wanted:
        delivery_status = self.status if self.status in _BY_DELIVERY else None
        return Wanted(delivery_status, (self.status,), self.subscriber_id, self.ignore_when)


@dataclass
class Reopening:
    deliveries: list[tuple[str, str, bytes | None]] = field(default_factory=list)
    """Each as its job's id, its subscriber's id and the elements that it gets."""
    rerun_ids: list[str] = field(default_factory=list)
    excluded: int = 0
    """How many deliveries a `when` excludes."""
    disabled: int = 0
    """How many deliveries are for a disabled subscriber."""
    cut_after_id: str | None = None
    """Set if the jobs after this one were not looked at, because their bodies were too large for one slice."""

    @property
    def job_count(self) -> int:
        return len({job_id for job_id, _, _ in self.deliveries}) + len(self.rerun_ids)


class Reopened(NamedTuple):
    reopening: Reopening
    queued_at: float = 0
    """For the jobs whose actions run again. The caller publishes them after the commit."""


async def plan_reopening(session: Session, sandbox: Sandbox, job_ids: Sequence[str], wanted: Wanted) -> Reopening:
    """Decides what a replay would send, and changes nothing. To be called in a transaction."""
    await session.connection.execute("set local idle_in_transaction_session_timeout = '60s'")  # For large bodies.
    reopening, read_bytes = Reopening(), 0
    candidates = await session.fetch("find_replay_candidates", job_ids, wanted.subscriber_id, wanted.delivery_status)
    for job_id, group in groupby(candidates, lambda row: row["job_id"]):
        rows = list(group)
        enabled = [row for row in rows if not row["disabled"]]
        routes = [_route(row["subscriber_id"], None if wanted.ignore_when else row["settings"]) for row in enabled]
        if any(route.when for route in routes):
            recipients = await _recipients(session, sandbox, job_id, routes)
            read_bytes += rows[0]["size_bytes"]
        else:
            recipients = {route.subscriber_id: None for route in routes}
        reopening.deliveries += [(job_id, *recipient) for recipient in recipients.items()]
        reopening.disabled += len(rows) - len(enabled)
        reopening.excluded += len(enabled) - len(recipients)
        if read_bytes > _BYTES_PER_SLICE and job_id != candidates[-1]["job_id"]:
            reopening.cut_after_id = job_id
            job_ids = [each for each in job_ids if each <= job_id]
            break
    reopening.rerun_ids = [row[0] for row in await session.fetch("find_stopped_jobs", job_ids, wanted.rerun_statuses)]
    return reopening


@lru_cache(1000)
def _route(subscriber_id: str, settings_json: str | None) -> Route:
    when = SubscriberSettings.model_validate_json(settings_json).when if settings_json else None
    return Route(subscriber_id, when, ordered=False, order_key=None)


async def _recipients(session: Session, sandbox: Sandbox, job_id: str, routes: list[Route]) -> dict[str, bytes | None]:
    (stored,) = await session.fetch("get_bodies", job_id)
    body = outgoing_body(stored)
    try:
        recipients = await sandbox.run(
            partial(route_stored, routes, Webhook(job_id, body, stored["context"])), len(body.data)
        )
    except WorkerFailed:  # A `when` that cannot be evaluated does not hold.
        return {route.subscriber_id: None for route in routes if not route.when}
    return {each.subscriber_id: each.elements for each in recipients}


def outgoing_body(stored: Row) -> Body:
    if stored["result"] is None:
        return Body(stored["body"], stored["content_type"])
    return Body(stored["result"], stored["result_type"])


async def reopen(session: Session, sandbox: Sandbox, job_ids: Sequence[str], wanted: Wanted) -> Reopened:
    """To be called in a transaction."""
    kept = [row["id"] for row in await session.fetch("keep_jobs", job_ids)]
    reopening = await plan_reopening(session, sandbox, kept, wanted)
    if reopening.deliveries:
        opened = await session.fetch("reopen_deliveries", *columns(reopening.deliveries, 3))
        await session.fetch("forget_reopened_endings", list({row["job_id"] for row in opened}))
    if not reopening.rerun_ids:
        return Reopened(reopening)
    pending = await session.fetch("rerun_stopped_jobs", reopening.rerun_ids, wanted.subscriber_id, wanted.ignore_when)
    return Reopened(reopening, pending[0]["queued_at"])


def _replayable(selection: Selection) -> tuple[str, *tuple[Any, ...]]:
    if selection.status in _BY_DELIVERY:
        return f"({sql.queries()['replayable_ended']}) replayable", *selection[:4], selection.status
    query = sql.queries()["replayable_whole"].format(status=selection.status)
    return f"({query}) replayable", *selection[:4], selection.ignore_when


async def count_replayable(session: Session, selection: Selection) -> int:
    """Counts as if each `when` still judged as it did."""
    source, *arguments = _replayable(selection)
    return int(await session.connection.fetchval(f"select count(*) from {source}", *arguments))


async def list_replayable(session: Session, selection: Selection, limit: int) -> list[str]:
    source, *arguments = _replayable(selection)
    query = f"select job_id::text from {source} order by replayable.job_id limit $6"
    return [row[0] for row in await session.connection.fetch(query, *arguments, limit)]


async def advance_replay(session: Session, sandbox: Sandbox, replay_id: str | None = None) -> Reopened | None:
    """Does the next slice of this replay or of any, in the caller's transaction. None if there is none to do now."""
    if not (rows := await session.fetch("lock_replay", replay_id)):
        return None
    id_, *fields, subscribers = rows[0]
    selection = Selection(*fields)
    size = max(1, _DELIVERIES_PER_SLICE // (1 if selection.subscriber_id else max(subscribers, 1)))
    job_ids = await list_replayable(session, selection, size)
    reopened = await reopen(session, sandbox, job_ids, selection.wanted)
    if last_id := reopened.reopening.cut_after_id or (len(job_ids) == size and job_ids[-1]):
        await session.fetch("advance_replay", id_, last_id)
    else:
        await session.fetch("finish_replay", id_)
    return reopened
