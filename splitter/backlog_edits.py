"""Carries an edit of a subscriber through its backlog: cancels it, or gives it new order keys. Edits take turns."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from shared.actions.plan import Route
from shared.actions.process import route_stored
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.ids import FIRST_ID
from shared.store import backlog_edits
from shared.store.backlog_edits import OpenJob, Reordering
from shared.store.database import Database
from shared.store.payloads import StoredBodies, list_stored_bodies
from shared.store.subscribers import get_subscribers

_JOBS_PER_SLICE = 200
_BYTES_PER_SLICE = 2**21
_SLICE_TIMEOUT_S = 60


@dataclass
class _Position:
    first_new_seq: int
    """A job with a lower `seq` may still be split under the old settings."""
    after_id: str = FIRST_ID


class BacklogEdits:
    def __init__(self, database: Database, sandbox: Sandbox) -> None:
        self._database, self._sandbox = database, sandbox
        self._cancelled_up_to: dict[tuple[str, ...], str] = {}
        self._positions: dict[Reordering, _Position] = {}

    async def run_once(self) -> None:
        """After each round it rests for as long as the round took, which leaves room for live traffic."""
        while True:
            started = time.monotonic()
            if not any([await self._cancel_slices(), await self._reorder_slices()]):
                return
            await asyncio.sleep(time.monotonic() - started)

    async def _cancel_slices(self) -> bool:
        """Returns whether there is more to do at once."""
        earlier, self._cancelled_up_to = self._cancelled_up_to, {}
        for ids in await backlog_edits.list_cancelling_subscribers(self._database):
            async with self._database.transaction(_SLICE_TIMEOUT_S) as session:
                if next_id := await backlog_edits.cancel_slice(session, ids, earlier.get(ids, FIRST_ID)):
                    self._cancelled_up_to[ids] = next_id
        return bool(self._cancelled_up_to)

    async def _reorder_slices(self) -> bool:
        self._positions = {
            each: self._positions.get(each) or _Position(await backlog_edits.draw_job_seq(self._database))
            for each in await backlog_edits.list_reorderings(self._database)
        }
        return any([await self._reorder_slice(*each) for each in self._positions.items()])

    async def _reorder_slice(self, reordering: Reordering, position: _Position) -> bool:
        db, id_ = self._database, reordering.subscriber_id
        if await backlog_edits.has_pending_job_before(db, id_, position.first_new_seq):
            return False
        subscriber = (await get_subscribers(db, [id_])).get(id_)
        jobs = await backlog_edits.list_open_jobs(db, id_, position.after_id, position.first_new_seq, _JOBS_PER_SLICE)
        if subscriber and jobs:
            keys = await self._order_keys(Route.of(id_, subscriber.settings)._replace(when=None), jobs)
            if not await backlog_edits.set_order_keys(db, reordering, keys):
                return True
            position.after_id = max(keys)
            if len(keys) < len(jobs) or len(jobs) == _JOBS_PER_SLICE:
                return True
        await backlog_edits.end_reordering(db, reordering)
        return False

    async def _order_keys(self, route: Route, jobs: list[OpenJob]) -> dict[str, int | None]:
        """Returns the keys of the first jobs, as many as fit a slice."""
        if not route.order_key:
            return {job.job_id: 0 if route.ordered else None for job in jobs}
        sizes = list(accumulate(job.size_bytes for job in jobs))
        count = max(1, sum(size <= _BYTES_PER_SLICE for size in sizes))
        keys: dict[str, int | None] = {job.job_id: 0 for job in jobs[:count]}
        for stored in await list_stored_bodies(self._database, list(keys), sizes[count - 1]):
            keys[stored.job_id] = await self._order_key(route, stored)
        return keys

    async def _order_key(self, route: Route, stored: StoredBodies) -> int | None:
        work = partial(route_stored, [route], stored.webhook, stored.result)
        try:
            return (await self._sandbox.run(stored.pipeline_id, work, stored.size_bytes))[0].order_key
        except WorkerFailed:
            return 0
