"""Works through the bulk operations that were too large for one call."""

from __future__ import annotations

import asyncio
import time

import structlog

from shared.actions.sandbox import Sandbox
from shared.bulk.effects import Effect
from shared.bulk.slices import do_slice, find_slice
from shared.concurrency.retrying import Unavailable
from shared.runtime.replica import Replica
from shared.store.bulk import operations
from shared.store.bulk.operations import StoredOperation
from shared.store.database import Session
from shared.store.timeouts import TRANSACTION_TIMEOUT_S

log = structlog.get_logger()

_REST_PER_WORK = 4
_LONGEST_REST_S = 2
"""After each slice the loop rests a multiple of its time, which leaves most of the database to live traffic."""
_MOST_FAILURES = 5


class Operations:
    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._database, self._publisher, self._sandbox = replica.admin_pool, replica.publisher, sandbox

    async def run_once(self) -> None:
        while True:
            started, operation = time.monotonic(), None
            try:
                async with self._database.transaction(TRANSACTION_TIMEOUT_S, may_idle=True) as session:
                    if not (operation := await operations.lock_next_operation(session)):
                        return
                    effect = await self._advance(session, operation)
            except Exception as error:
                if operation and not isinstance(error, Unavailable):
                    await operations.note_failure(self._database, operation.id, _MOST_FAILURES)
                raise
            await self._publisher.publish(effect.messages)
            await asyncio.sleep(min(_REST_PER_WORK * (time.monotonic() - started), _LONGEST_REST_S))

    async def _advance(self, session: Session, operation: StoredOperation) -> Effect:
        next_jobs = await find_slice(session, self._sandbox, operation)
        # Counting the matches of a text would mean reading every job twice.
        if operation.total is None and not operation.wanted.selection.q:
            rest, _ = await next_jobs.search.count(operation.rest, None)
            next_jobs = next_jobs._replace(operation=operation._replace(total=operation.done + rest))
        operation, effect = await do_slice(session, self._sandbox, next_jobs)
        await operations.save_operation(session, operation)
        if operation.status == "completed":
            log.info("operation completed", operation_id=operation.id, verb=operation.wanted.verb, jobs=operation.done)
        return effect
