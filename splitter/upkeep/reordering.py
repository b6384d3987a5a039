"""Gives a subscriber's backlog new order keys, a slice at a time."""

from __future__ import annotations

from contextlib import suppress
from itertools import accumulate

from shared.actions.route import Route
from shared.actions.routing import NO_ORDER_KEY, UNKNOWN_ORDER_KEY
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.ids import FIRST_ID
from shared.store.configuration.subscribers import get_subscribers
from shared.store.database import Database
from shared.store.delivering import backlog_edits
from shared.store.delivering.backlog_edits import OpenJob, Reordering
from shared.store.history.payloads import list_stored_bodies

_JOBS_PER_SLICE = 200
_BYTES_PER_SLICE = 2**21


class Reorderer:
    def __init__(self, database: Database, sandbox: Sandbox, reordering: Reordering) -> None:
        self._database, self._sandbox, self._reordering = database, sandbox, reordering
        self._first_new_seq = 0
        """A job with a lower `seq` may still be split under the old settings."""
        self._after_id = FIRST_ID

    async def do_slice(self) -> bool:
        """Returns whether there is more to do at once."""
        db, id_ = self._database, self._reordering.subscriber_id
        self._first_new_seq = self._first_new_seq or await backlog_edits.draw_job_seq(db)
        if await backlog_edits.has_pending_job_before(db, id_, self._first_new_seq):
            return False
        subscriber = (await get_subscribers(db, [id_])).get(id_)
        jobs = await backlog_edits.list_open_jobs(db, id_, self._after_id, self._first_new_seq, _JOBS_PER_SLICE)
        if subscriber and jobs:
            keys = await self._order_keys(Route.of(id_, subscriber.settings).without_conditions(), jobs)
            if not await backlog_edits.set_order_keys(db, self._reordering, keys):
                return True
            self._after_id = max(keys)
            if len(keys) < len(jobs) or len(jobs) == _JOBS_PER_SLICE:
                return True
        await backlog_edits.end_reordering(db, self._reordering)
        return False

    async def _order_keys(self, route: Route, jobs: list[OpenJob]) -> dict[str, int | None]:
        """Returns the keys of the first jobs, as many as fit a slice."""
        if not route.order_key:
            return {job.job_id: NO_ORDER_KEY if route.ordered else None for job in jobs}
        sizes = list(accumulate(job.size_bytes for job in jobs))
        count = max(1, sum(size <= _BYTES_PER_SLICE for size in sizes))
        keys: dict[str, int | None] = {job.job_id: UNKNOWN_ORDER_KEY for job in jobs[:count]}
        for stored in await list_stored_bodies(self._database, list(keys), sizes[count - 1]):
            with suppress(WorkerFailed):  # Its key stays unknown, which orders it with all others.
                (match,) = await self._sandbox.route(stored.pipeline_id, [route], stored.webhook, stored.result)
                keys[stored.job_id] = match.order_key
        return keys
