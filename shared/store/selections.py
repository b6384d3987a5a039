"""Finds the jobs of a selection. Lists, searches and bulk calls all come here, so they agree on what a filter means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

import sql
from shared.ids import LAST_ID, created_at, first_id_at
from shared.model.filters import Selection
from shared.store import queries
from shared.store.database import Executor

_EVERY_JOB = "select j.job_id"
_NO_JOB = "select id as job_id from jobs where false"
_FEW_JOBS = 20_000
_LONGEST_SAVE = timedelta(minutes=1)
"""A job that was accepted this long after a `when` was given may still have been judged by the one before."""
_SETS_BY_DELIVERY_STATUS = {
    None: "jobs_with_deliveries",
    "waiting": "jobs_with_open_deliveries",
    "retrying": "jobs_with_open_deliveries",
    "succeeded": "jobs_with_successes",
    "failed": "jobs_with_unsuccessful_deliveries",
    "cancelled": "jobs_with_unsuccessful_deliveries",
    "unsent": "jobs_never_sent",
}


class IdRange(NamedTuple):
    """Both bounds are exclusive."""

    after_id: str
    before_id: str
    oldest_first: bool = False

    def beyond(self, job_id: str) -> IdRange:
        return self._replace(after_id=job_id) if self.oldest_first else self._replace(before_id=job_id)


class TextPattern(NamedTuple):
    """For a body's escape format, in lower case."""

    word: str
    """A text that every match holds, which is much faster to look for."""
    pattern: str


class Scan(NamedTuple):
    last_id: str | None
    has_more: bool
    job_ids: list[str]
    """Those that may hold the text."""


@dataclass(frozen=True)
class JobQuery:
    """A selection, less its `q`, as up to three sets of jobs. The first is walked, and the others are looked up."""

    _sets: tuple[str, ...]
    _parameters: dict[str, Any]

    async def ids(self, db: Executor, span: IdRange, limit: int, offset: int = 0) -> list[str]:
        return await queries.values(db, self._query("list_job_ids", span), **self._arguments(span, limit, offset))

    async def count(self, db: Executor, span: IdRange, most: int | None) -> int:
        return int(await queries.value(db, self._query("count_jobs", span), **self._arguments(span, most)))

    async def scan(
        self, db: Executor, span: IdRange, text: TextPattern, known_ids: list[str], *, limit: int, most_bytes: int
    ) -> Scan:
        """`known_ids` are returned whatever their text."""
        arguments = self._arguments(span, limit) | text._asdict()
        query = self._query("scan_for_text", span)
        return await queries.row(db, Scan, query, **arguments, known_ids=known_ids, most_bytes=most_bytes)

    def _query(self, name: str, span: IdRange) -> sql.Query:
        first, second, third = (*self._sets, _EVERY_JOB, _EVERY_JOB)[:3]
        direction, status = "asc" if span.oldest_first else "desc", self._parameters["status"] or "all"
        return sql.query(
            name, jobs="selected_jobs", first=first, second=second, third=third, direction=direction, status=status
        )

    def _arguments(self, span: IdRange, limit: int | None, offset: int = 0) -> dict[str, Any]:
        return self._parameters | span._asdict() | {"limit": limit, "offset": offset}


class _Subscriber(NamedTuple):
    pipeline_id: str
    has_when: bool
    when_since_id: str


async def prepare(db: Executor, selection: Selection, span: IdRange) -> JobQuery:
    parameters = vars(selection) | {"ending": "failed" if selection.has_failure else selection.status}
    if selection.subscriber_id:
        found = await queries.rows(db, _Subscriber, "get_selected_subscriber", subscriber_id=selection.subscriber_id)
        if not found or selection.pipeline_id not in (None, found[0].pipeline_id):
            return JobQuery((_NO_JOB,), parameters)
        pipeline_id, has_when, when_since_id = found[0]
        skips_since = has_when and not selection.only_wanted
        skipped_before_id = LAST_ID if skips_since else first_id_at(created_at(when_since_id) + _LONGEST_SAVE)
        parameters |= {"pipeline_id": pipeline_id, "skipped_before_id": skipped_before_id}
    query = JobQuery(sets := _sets_of(selection), parameters)
    if len(sets) == 1:
        return query
    sizes = {
        name: await replace(query, _sets=(name,)).count(db, span, _FEW_JOBS)
        if _is_quick_to_count(name, selection)
        else _FEW_JOBS
        for name in sets
    }
    return replace(query, _sets=tuple(sorted(sets, key=sizes.__getitem__)))


def _sets_of(selection: Selection) -> tuple[str, ...]:
    """Among sets that are all large, the first is the best to walk."""
    of_deliveries = []
    if selection.has_failure or (
        selection.subscriber_id and not selection.delivery_status and selection.status in ("failed", "cancelled")
    ):
        of_deliveries = ["jobs_with_endings"]
    elif selection.subscriber_id or selection.delivery_status:
        of_deliveries = [_SETS_BY_DELIVERY_STATUS[selection.delivery_status]]
    of_status = ["jobs_with_status"] if selection.status else []
    if selection.delivery_status == "succeeded" and not selection.subscriber_id:  # Attempts do not name their pipeline.
        return "jobs_with_labels", *of_status, *of_deliveries
    has_labels = selection.job_id or selection.event_type or selection.provider_event_id
    return (*of_deliveries, *of_status, *["jobs_with_labels"] * bool(has_labels)) or ("jobs_with_labels",)


def _is_quick_to_count(name: str, selection: Selection) -> bool:
    """The others are what is left of a large set, once other sets are taken away."""
    if name == "jobs_with_status":
        return selection.status != "completed"
    return name != "jobs_never_sent" and (name != "jobs_with_successes" or bool(selection.subscriber_id))
