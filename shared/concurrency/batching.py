"""Lets many small pieces of work share one statement."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar, cast

import structlog

from shared.concurrency.retrying import Unavailable
from shared.concurrency.tasks import spawn

T = TypeVar("T")
R = TypeVar("R")
Entry = tuple[T, asyncio.Future[R] | None]
log = structlog.get_logger()

_BUSY_FROM = 8
_BUSY_PAUSE_S = 0.015


class Batcher(Generic[T, R]):
    """What arrives while one batch runs makes up the next, so an idle system waits for no timer.

    `work` returns one result for each item, or None. A batch that fails is halved until the bad item is alone.
    `weigh` returns how many pieces of work an item stands for.
    """

    def __init__(
        self,
        work: Callable[[list[T]], Awaitable[Sequence[R] | None]],
        *,
        size: int,
        pause_s: float = _BUSY_PAUSE_S,
        weigh: Callable[[T], int] = lambda _: 1,
    ) -> None:
        self._work, self._size, self._pause_s, self._weigh = work, size, pause_s, weigh
        self._waiting: deque[Entry[T, R]] = deque()
        self._runner: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return not self._runner

    def add(self, item: T, result: asyncio.Future[R] | None = None) -> None:
        self._waiting.append((item, result))
        if not self._runner:
            self._runner = spawn(self._run())

    def put_back(self, items: Sequence[T]) -> None:
        """For `work`, with added items that it cannot do yet. They lead the next batch."""
        self._waiting.extendleft((item, None) for item in reversed(items))

    def submit(self, item: T) -> asyncio.Future[R]:
        self.add(item, result := asyncio.get_running_loop().create_future())
        return result

    async def flush(self) -> None:
        while self._runner:
            await asyncio.wait([self._runner])

    async def _run(self) -> None:
        try:
            while self._waiting:
                batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
                try:
                    await self._settle(batch)
                except Unavailable as error:
                    await self._meet_outage(batch, error)
                # Under load, larger batches save more than the pause costs.
                weight = sum(self._weigh(item) for item, _ in batch[:_BUSY_FROM])
                if weight >= _BUSY_FROM and len(self._waiting) < self._size:
                    await asyncio.sleep(self._pause_s)
        finally:
            self._runner = None

    async def _meet_outage(self, batch: list[Entry[T, R]], error: Unavailable) -> None:
        """The waiting items fail too, since they need the same service."""
        _fail([*batch, *self._waiting], error)
        self._waiting.clear()

    async def _settle(self, batch: list[Entry[T, R]]) -> None:
        try:
            results = await self._work([item for item, _ in batch])
        except Unavailable:
            raise
        except Exception as error:
            if len(batch) > 1:
                await self._settle(batch[: len(batch) // 2])
                await self._settle(batch[len(batch) // 2 :])
            else:
                log.exception("an item failed")
                _fail(batch, error)
        else:
            for (_, future), result in zip(batch, results or cast(list[R], [None] * len(batch)), strict=True):
                if future and not future.done():
                    future.set_result(result)


def _fail(entries: list[Entry[T, R]], error: Exception) -> None:
    for _, future in entries:
        if future and not future.done():
            future.set_exception(error)
