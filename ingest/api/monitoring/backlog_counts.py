"""Counts unfinished work. Counting scans the tables, so a result is cached in proportion to the time that it took."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Generic, TypeVar

from cachetools import LRUCache

from shared.concurrency.tasks import spawn
from shared.ids import created_at
from shared.model.overview import Backlog
from shared.store.database import Database, Scope
from shared.store.monitoring.backlogs import count_backlog

T = TypeVar("T")

_REUSE_FACTOR = 50
_LONGEST_REUSE_S = 10
_LONGEST_WAIT_S = 0.05
_MOST_SCOPES = 1000


async def count_whole_backlog(database: Database) -> Backlog:
    counted_at = datetime.now(UTC)
    row = await count_backlog(database)
    oldest_at = created_at(row.oldest_job_id) if row.oldest_job_id else None
    return Backlog(**row._asdict(), oldest_at=oldest_at, counted_at=counted_at)


class BacklogCounter(Generic[T]):
    def __init__(self, database: Database, count: Callable[[Database], Awaitable[T]]) -> None:
        self._database, self._count = database, count
        self._counting: asyncio.Task[T] | None = None
        self._latest: T | None = None
        self._fresh_until = 0.0

    async def get(self) -> T:
        overdue_s = time.monotonic() - self._fresh_until
        if self._latest is not None and overdue_s < 0:
            return self._latest
        if not self._counting or self._counting.done():
            self._counting = spawn(self._refresh(), report=False)
        counting = self._counting
        if (
            self._latest is not None
            and overdue_s < _LONGEST_REUSE_S
            and not (await asyncio.wait([counting], timeout=_LONGEST_WAIT_S))[0]
        ):
            return self._latest
        return await asyncio.shield(counting)

    async def _refresh(self) -> T:
        started = time.monotonic()
        self._latest = await self._count(self._database)
        self._fresh_until = started + min((time.monotonic() - started) * _REUSE_FACTOR, _LONGEST_REUSE_S)
        return self._latest


class BacklogCounters(Generic[T]):
    def __init__(self, count: Callable[[Database], Awaitable[T]]) -> None:
        self._count = count
        self._by_scope: LRUCache[Scope, BacklogCounter[T]] = LRUCache(_MOST_SCOPES)

    async def get(self, database: Database) -> T:
        """Returns the backlog of the database's scope."""
        return await self._by_scope.setdefault(database.scope, BacklogCounter(database, self._count)).get()
