"""Finds the jobs of a selection. Lists, searches and bulk calls all come here, so they agree on what a filter means."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import sql
from shared.enums import DeliveryFilter, JobStatus
from shared.ids import FIRST_ID, LAST_ID, created_at, first_id_at
from shared.model.filters import Selection
from shared.store import queries
from shared.store.database import Executor

JobSet = tuple[str, ...]
"""The names of the queries whose jobs together make up the set."""

_FEW_JOBS = 20_000
_LONGEST_SAVE = timedelta(minutes=1)
"""A job that was accepted this long after a `when` was given may still have been judged by the one before."""
_LABELS, _STATUS, _ENDINGS = ("jobs_with_labels",), ("jobs_with_status",), ("jobs_with_endings",)
_SETS_BY_DELIVERY_STATUS: dict[DeliveryFilter | None, JobSet] = {
    None: (
        "jobs_that_reached_subscriber",
        "jobs_with_open_deliveries",
        "jobs_that_failed_for_subscriber",
        "jobs_cancelled_for_subscriber",
    ),
    "waiting": ("jobs_with_open_deliveries",),
    "retrying": ("jobs_with_open_deliveries",),
    "succeeded": ("jobs_with_successes",),
    "failed": ("jobs_with_unsuccessful_deliveries",),
    "cancelled": ("jobs_with_unsuccessful_deliveries",),
    "unsent": ("jobs_that_skipped_subscriber", "jobs_that_ended_unsent"),
}


class IdRange(NamedTuple):
    """Both bounds are exclusive."""

    after_id: str
    before_id: str
    oldest_first: bool = False

    def before(self, cursor: str | None) -> IdRange:
        return self._replace(before_id=min(self.before_id, cursor or LAST_ID))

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


class _Counts(NamedTuple):
    walked: int
    selected: int


@dataclass(frozen=True)
class JobQuery:
    """A selection, less its `q`, as sets of jobs. One is walked, and each of its jobs is looked up in the others."""

    _walked: JobSet
    _looked_up: tuple[JobSet, ...]
    _parameters: dict[str, Any]

    async def ids(self, db: Executor, span: IdRange, limit: int, offset: int = 0) -> list[str]:
        return await queries.values(db, self._query("list_job_ids", span), **self._arguments(span, limit, offset))

    async def count(self, db: Executor, span: IdRange, most: int | None) -> tuple[int, bool]:
        """Returns a count of up to `most`, and whether that is all. With lookups, which are slow, it ends sooner."""
        if most and (self._looked_up or self._walked == _SETS_BY_DELIVERY_STATUS["unsent"]):
            most = min(most, _FEW_JOBS)
        arguments = self._parameters | span._asdict() | {"most_walked": most and most + 1}
        walked, selected = await queries.row(db, _Counts, self._query("count_jobs", span), **arguments)
        return min(selected, most or selected), not most or walked <= most

    async def scan(
        self, db: Executor, span: IdRange, text: TextPattern, known_ids: list[str], *, limit: int, most_bytes: int
    ) -> Scan:
        """`known_ids` are returned whatever their text."""
        arguments = self._arguments(span, limit) | text._asdict()
        query = self._query("scan_for_text", span)
        return await queries.row(db, Scan, query, **arguments, known_ids=known_ids, most_bytes=most_bytes)

    async def count_hidden_values(self, db: Executor, span: IdRange, most: int, flags: dict[str, bool]) -> HiddenValues:
        query = self._query("count_jobs_with_hidden_values", span)
        return await queries.row(db, HiddenValues, query, **self._arguments(span, most), **flags)

    def _query(self, name: str, span: IdRange) -> sql.Query:
        return query_over(name, self._walked, self._looked_up, self._parameters["status"], span.oldest_first)

    def _arguments(self, span: IdRange, limit: int, offset: int = 0) -> dict[str, Any]:
        most_walked = None if self._looked_up else limit + offset
        return self._parameters | span._asdict() | {"limit": limit, "offset": offset, "most_walked": most_walked}


@cache
def query_over(
    name: str, walked: JobSet, looked_up: tuple[JobSet, ...], status: JobStatus | None, oldest_first: bool
) -> sql.Query:
    common = {"direction": "asc" if oldest_first else "desc", "status": status or "all"}

    def joined(operator: str, part: str, jobs: JobSet) -> str:
        return f" {operator} ".join(sql.filled(part, jobs=each, **common) for each in jobs)

    return sql.query(
        name,
        selected="selected_jobs",
        walked="walked_jobs",
        may_store_hidden_value="may_store_hidden_value",
        sets=joined("union", "first_of_set", walked),
        looked_up=" and ".join(f"({joined('or', 'is_in_set', each)})" for each in looked_up) or "true",
        **common,
    )


class _Subscriber(NamedTuple):
    pipeline_id: str
    has_when: bool
    when_since_id: str


async def prepare(db: Executor, selection: Selection, span: IdRange) -> JobQuery:
    if db.scope and len(db.scope) == 1 and not selection.pipeline_id:  # Only then can its index give the order.
        selection = selection.model_copy(update={"pipeline_id": db.scope[0]})
    parameters = vars(selection) | {"ending": "failed" if selection.has_failure else selection.status}
    if selection.subscriber_id:
        found = await queries.first(db, _Subscriber, "get_selected_subscriber", subscriber_id=selection.subscriber_id)
        if not found or selection.pipeline_id not in (None, found.pipeline_id):
            return JobQuery(_LABELS, (), parameters | {"job_id": FIRST_ID})  # No job has this id.
        pipeline_id, has_when, when_since_id = found
        still_skips = has_when and not selection.only_wanted
        skipped_before_id = LAST_ID if still_skips else first_id_at(created_at(when_since_id) + _LONGEST_SAVE)
        parameters |= {"pipeline_id": pipeline_id, "skipped_before_id": skipped_before_id}
    sets = _sets_of(selection)
    walked = await _best_to_walk(db, selection, span, sets, parameters)
    return JobQuery(walked, tuple(each for each in sets if each != walked), parameters)


class HiddenValues(NamedTuple):
    checked: int
    jobs: int
    """How many of the checked jobs may store one."""
    oldest_id: str | None
    newest_id: str | None


async def count_hidden_values(
    db: Executor, selection: Selection, span: IdRange, most: int, *, is_all_withheld: bool
) -> HiddenValues:
    """Checks the first `most` jobs that the selection would have without its text, event type and sender's id."""
    sought = {"by_text": selection.q, "by_event_type": selection.event_type, "by_event_id": selection.provider_event_id}
    wider = selection.model_copy(update=dict.fromkeys(("q", "event_type", "provider_event_id")))
    flags = {name: bool(value) for name, value in sought.items()} | {"is_all_withheld": is_all_withheld}
    return await (await prepare(db, wider, span)).count_hidden_values(db, span, most, flags)


async def _best_to_walk(
    db: Executor, selection: Selection, span: IdRange, sets: list[JobSet], parameters: dict[str, Any]
) -> JobSet:
    """Returns the smallest set, as far as that can be told quickly."""
    if selection.job_id or selection.provider_event_id:
        return _LABELS
    if len(sets) == 1 and (selection.subscriber_id or selection.delivery_status != "succeeded"):
        return sets[0]
    sizes = {
        each: (await JobQuery(each, (), parameters).count(db, span, _FEW_JOBS))[0]
        for each in sets
        if _is_quick_to_walk(each, selection)
    }
    # A set of several parts is sorted as a whole, so a large one is better looked up.
    walkable = [each for each, size in sizes.items() if size < _FEW_JOBS or len(each) == 1]
    return min(walkable, key=sizes.__getitem__, default=_LABELS)


def _sets_of(selection: Selection) -> list[JobSet]:
    """With a subscriber, a job's final status must also be what became of that subscriber's delivery."""
    sets: list[JobSet] = []
    own_status = selection.status if selection.subscriber_id and not selection.delivery_status else None
    if selection.has_failure or own_status in ("failed", "cancelled"):
        sets.append(_ENDINGS)
    elif own_status == "completed":
        sets.append(_SETS_BY_DELIVERY_STATUS["succeeded"])
    elif selection.subscriber_id or selection.delivery_status:
        sets.append(_SETS_BY_DELIVERY_STATUS[selection.delivery_status])
    if selection.status:
        sets.append(_STATUS)
    if selection.job_id or selection.event_type or selection.provider_event_id or not sets:
        sets.append(_LABELS)
    return sets


def _is_quick_to_walk(jobs: JobSet, selection: Selection) -> bool:
    """Completed and unsent jobs are found only by ruling others out. Attempts have no pipeline to filter by."""
    if jobs == _STATUS:
        return selection.status != "completed"
    return jobs != _SETS_BY_DELIVERY_STATUS["unsent"] and (
        jobs != _SETS_BY_DELIVERY_STATUS["succeeded"] or bool(selection.subscriber_id)
    )
