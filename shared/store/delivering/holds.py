"""Held deliveries, and the limits that they wait for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sql
from shared.actions.routing import UNKNOWN_ORDER_KEY
from shared.model.limits import SubscriberLimits
from shared.store import queries
from shared.store.database import Executor, Session

BEFORE_FIRST_KEY = UNKNOWN_ORDER_KEY - 1


class _Releasable(NamedTuple):
    id: str
    pipeline_id: str


async def find_releasable_subscribers(db: Executor, lookahead_s: float) -> dict[str, str]:
    """Returns the pipeline of each. `lookahead_s` is how soon a rate limit must allow the next start."""
    return dict(await queries.rows(db, _Releasable, "find_releasable_subscribers", lookahead_s=lookahead_s))


async def get_limits(db: Executor, subscriber_ids: Sequence[str]) -> list[SubscriberLimits]:
    return await queries.rows(db, SubscriberLimits, sql.query("get_limits", lock=""), subscriber_ids=subscriber_ids)


async def lock_limits(session: Session, subscriber_ids: Sequence[str]) -> list[SubscriberLimits]:
    """One replica at a time releases a subscriber's deliveries, which makes its limits exact.

    A subscriber whose row is locked is left out, so that it holds up no other.
    """
    query = sql.query("get_limits", lock="for no key update skip locked")
    return await queries.rows(session, SubscriberLimits, query, subscriber_ids=subscriber_ids)


async def save_next_probe_and_start(session: Session, limits: Sequence[SubscriberLimits]) -> None:
    await queries.execute(session, "save_next_probe_and_start", **queries.columns(SubscriberLimits, limits))


class CandidateSearch(NamedTuple):
    subscriber_id: str
    wanted: int
    after_key: int = BEFORE_FIRST_KEY


class Candidate(NamedTuple):
    """A held delivery that no other stands in front of."""

    subscriber_id: str
    job_id: str
    state_version: int
    is_tried: bool
    order_key: int | None
    is_replayed: bool
    is_expired: bool
    """Whether its retry period is over."""
    sending: int
    """How many of the subscriber's deliveries are in flight on all replicas, if it has a limit on that."""
    is_scan_cursor: bool
    """If set, the row only names the order key at which a long scan stopped."""


async def find_candidates(
    session: Session, searches: Sequence[CandidateSearch], *, any_down: bool = True
) -> list[Candidate]:
    query = sql.query("find_candidates", probe="probes" if any_down else "")
    return await queries.rows(session, Candidate, query, **queries.columns(CandidateSearch, searches))


async def end_held_deliveries(db: Executor, subscriber_id: str, limit: int) -> int:
    """Does nothing unless the subscriber is disabled or deleted. Returns how many deliveries it ended."""
    query = sql.query("end_held_deliveries", failed="failed_unless_temporary")
    return int(await queries.value(db, query, subscriber_id=subscriber_id, limit=limit))
