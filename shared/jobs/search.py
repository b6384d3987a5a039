"""Finds the jobs of a selection, by their text too.

No index of the text is kept, since it would slow receiving and would hold what a later mask hides. PostgreSQL reads the
jobs a window at a time, and each that it returns is checked as it would be shown. It returns every job that a mask has
yet to be applied to, whatever its text. Otherwise the time that a search takes would tell whether a guess was right.
"""

from __future__ import annotations

import asyncio
import sys
import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.ids import is_id
from shared.jobs.matching import holds, pattern_of, searched_text
from shared.jobs.visibility import Masking, VisibleJob, list_stored_jobs
from shared.model.filters import Selection
from shared.model.job import MAX_EVENT_ID_CHARS
from shared.store.database import Executor
from shared.store.history import selections
from shared.store.history.selections import IdRange, JobQuery

SEARCH_S = 0.8
"""After this time a search begins no further work."""
_JOBS_PER_WINDOW = 2000
_BYTES_PER_WINDOW = 4 * 2**20
_CHECKED_AT_ONCE = 50
_MASKING_COST = 2
_SANDBOX_OWNER = "search"
_MOST_FOUND_BY_ID = 1000


class Found(NamedTuple):
    ids: list[str]
    rest: IdRange | None
    """What has not been looked at."""


@dataclass(frozen=True)
class Search:
    _db: Executor
    _sandbox: Sandbox
    _query: JobQuery
    _text: str | None
    found_by_id: list[str]
    """The jobs whose id, or whose sender's id, is the text. An index finds these, however old they are."""

    @classmethod
    async def of(cls, db: Executor, sandbox: Sandbox, selection: Selection, span: IdRange) -> Search:
        query, text = await selections.prepare(db, selection, span), selection.q and searched_text(selection.q)
        found_by_id = set[str]()
        for narrower in _by_id(selection, text) if text else ():
            by_id = await selections.prepare(db, selection.model_copy(update=narrower), span)
            found_by_id.update(await by_id.ids(db, span, _MOST_FOUND_BY_ID))
        return cls(db, sandbox, query, text, sorted(found_by_id))

    async def find(
        self, span: IdRange, limit: int, *, offset: int = 0, within_s: float = SEARCH_S, rest_per_work: float = 0
    ) -> Found:
        """Returns up to `limit` jobs, in the span's order. A search for text may end early, and takes no offset.

        After each window it rests for `rest_per_work` times as long as the window took.
        """
        if not self._text:
            ids = await self._query.ids(self._db, span, limit + 1, offset)
            return Found(ids[:limit], span.beyond(ids[limit - 1]) if len(ids) > limit else None)
        ids, pattern, ends_at = [], pattern_of(self._text), time.monotonic() + within_s
        window = {"limit": _JOBS_PER_WINDOW, "most_bytes": _BYTES_PER_WINDOW}
        while True:
            started = time.monotonic()
            scan = await self._query.scan(self._db, span, pattern, self.found_by_id, **window)
            for start in range(0, len(scan.job_ids), _CHECKED_AT_ONCE):
                if start and time.monotonic() > ends_at:
                    return Found(ids, span.beyond(scan.job_ids[start - 1]))
                ids += await self._matches_among(self._text, scan.job_ids[start : start + _CHECKED_AT_ONCE])
                if len(ids) > limit:
                    return Found(ids[:limit], span.beyond(ids[limit - 1]))
            if not (scan.has_more and scan.last_id):
                return Found(ids, None)
            span = span.beyond(scan.last_id)
            now = time.monotonic()
            if len(ids) == limit or now + (rest_s := rest_per_work * (now - started)) > ends_at:
                return Found(ids, span)
            await asyncio.sleep(rest_s)

    async def count(self, span: IdRange, most: int | None, *, within_s: float = SEARCH_S) -> tuple[int, bool]:
        """Returns a count of up to `most`, and whether that is all."""
        if self._text:
            found = await self.find(span, most or sys.maxsize, within_s=within_s)
            return len(found.ids), not found.rest
        return await self._query.count(self._db, span, most)

    async def _matches_among(self, text: str, job_ids: list[str]) -> list[str]:
        jobs = await list_stored_jobs(self._db, job_ids)
        matches = {*self.found_by_id, *await self._check(text, [Masking.of(job) for job in jobs.values()])}
        return [id_ for id_ in job_ids if id_ in matches]

    async def _check(self, text: str, jobs: list[Masking]) -> list[str]:
        """Masking takes longer than matching, so it goes to the sandbox sooner. A job that fails there is not shown."""
        masked_bytes = sum(job.bodies.size_bytes for job in jobs if job.masks)
        size_bytes = _MASKING_COST * masked_bytes + max((job.bodies.size_bytes for job in jobs), default=0)
        try:
            return await self._sandbox.run(_SANDBOX_OWNER, partial(_ids_holding, text, jobs), size_bytes)
        except WorkerFailed:
            return [id_ for job in jobs for id_ in await self._check(text, [job])] if len(jobs) > 1 else []


def _ids_holding(text: str, jobs: list[Masking]) -> list[str]:
    return [job.bodies.job_id for job in jobs if _is_held(text, job.visible())]


def _is_held(text: str, job: VisibleJob) -> bool:
    others = [
        *(f"{name}: {value}" for name, value in job.context["headers"].items()),
        *(f"{name}={value}" for name, value in job.context["query"].items()),
        job.context["eventType"] or "",
    ]
    return holds(text, job.payload or job.result, others)


def _by_id(selection: Selection, text: str) -> list[dict[str, str]]:
    """Returns the fields that narrow the selection to each kind of id."""
    wanted = [("provider_event_id", each[:MAX_EVENT_ID_CHARS]) for each in (text, f'"{text}"')]
    wanted += [("job_id", text.lower())] if is_id(text) else []
    return [{name: value} for name, value in wanted if getattr(selection, name) in (None, value)]
