"""Carries edits of subscribers through their backlogs. Each pipeline has a task of its own for them."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import structlog

from shared.actions.sandbox import Sandbox
from shared.concurrency.clock import Clock
from shared.concurrency.retrying import Unavailable
from shared.concurrency.tasks import spawn
from shared.ids import FIRST_ID
from shared.store.database import Database
from shared.store.delivering import backlog_edits
from shared.store.delivering.backlog_edits import Reordering
from shared.store.timeouts import TRANSACTION_TIMEOUT_S
from splitter.upkeep.reordering import Reorderer

log = structlog.get_logger()

DoSlice = Callable[[], Awaitable[bool]]
"""Returns whether there is more to do at once."""

_REST_PER_WORK = 2
"""After a slice, an edit sleeps for this multiple of the slice's time, times the number of pipelines with edits."""
_PAUSE_AFTER_FAILURE_S = 5


class _Canceller:
    def __init__(self, database: Database, subscriber_ids: tuple[str, ...]) -> None:
        self._database, self._subscriber_ids, self._from_id = database, subscriber_ids, FIRST_ID

    async def do_slice(self) -> bool:
        async with self._database.transaction(TRANSACTION_TIMEOUT_S) as session:
            next_id = await backlog_edits.cancel_slice(session, self._subscriber_ids, self._from_id)
        self._from_id = next_id or FIRST_ID
        return bool(next_id)


class BacklogEdits:
    def __init__(self, database: Database, sandbox: Sandbox, clock: Clock) -> None:
        self._database, self._sandbox, self._clock = database, sandbox, clock
        self._edits: dict[Reordering | tuple[str, ...], DoSlice] = {}
        self._by_pipeline: Mapping[str, list[DoSlice]] = {}
        self._runners: dict[str, asyncio.Task[None]] = {}

    async def run_once(self) -> None:
        """Reads which edits are unfinished, and starts a task for each pipeline that has some."""
        edits, by_pipeline = dict[Reordering | tuple[str, ...], DoSlice](), defaultdict[str, list[DoSlice]](list)
        for pipeline_id, ids in (await backlog_edits.list_cancelling_subscribers(self._database)).items():
            edits[ids] = self._edits.get(ids) or _Canceller(self._database, ids).do_slice
            by_pipeline[pipeline_id].append(edits[ids])
        for each in await backlog_edits.list_reorderings(self._database):
            edits[each] = self._edits.get(each) or Reorderer(self._database, self._sandbox, each).do_slice
            by_pipeline[each.pipeline_id].append(edits[each])
        self._edits, self._by_pipeline = edits, by_pipeline
        self._runners = {id_: runner for id_, runner in self._runners.items() if not runner.done()}
        for pipeline_id in by_pipeline.keys() - self._runners.keys():
            self._runners[pipeline_id] = spawn(self._run(pipeline_id))

    def stop(self) -> None:
        for runner in self._runners.values():
            runner.cancel()

    async def _run(self, pipeline_id: str) -> None:
        """After an outage or a failure, a later `run_once` starts it again."""
        try:
            with suppress(Unavailable):
                while any([await self._do_and_rest(each) for each in self._by_pipeline.get(pipeline_id, ())]):
                    pass
        except Exception:
            log.exception("backlog edit postponed", pipeline_id=pipeline_id)
            await self._clock.sleep(_PAUSE_AFTER_FAILURE_S)

    async def _do_and_rest(self, do_slice: DoSlice) -> bool:
        started = self._clock.monotonic()
        if has_more := await do_slice():
            await self._clock.sleep(_REST_PER_WORK * len(self._runners) * (self._clock.monotonic() - started))
        return has_more
