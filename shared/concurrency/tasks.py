"""Background tasks and loops."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

import structlog

T = TypeVar("T")
R = TypeVar("R")
log = structlog.get_logger()

_MOST_ITEMS_ON_LOOP = 300
_running: set[asyncio.Task[Any]] = set()  # The event loop holds tasks only weakly.


def spawn(work: Coroutine[Any, Any, T], *, report: bool = True) -> asyncio.Task[T]:
    task = asyncio.get_running_loop().create_task(work)
    _running.add(task)
    task.add_done_callback(_report if report else _forget)
    return task


def _forget(task: asyncio.Task[Any]) -> BaseException | None:
    _running.discard(task)
    return None if task.cancelled() else task.exception()


def _report(task: asyncio.Task[Any]) -> None:
    if error := _forget(task):
        log.error("task failed", exc_info=error)


async def map_off_loop(convert: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Converts many items in a thread, so that the event loop goes on meanwhile."""
    results = map(convert, items)
    return await asyncio.to_thread(list, results) if len(items) > _MOST_ITEMS_ON_LOOP else list(results)
