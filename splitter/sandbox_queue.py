"""Claimed jobs that need the sandbox, for a large body or a plug-in. Each waits only behind its own pipeline's."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import structlog

from shared.concurrency.clock import Clock
from shared.concurrency.tasks import spawn

T = TypeVar("T")
log = structlog.get_logger()

_AT_ONCE_PER_PIPELINE = 4
_PAUSE_AFTER_FAILURE_S = 5


class SandboxQueue(Generic[T]):
    def __init__(self, work: Callable[[T], Awaitable[None]], clock: Clock) -> None:
        self._work, self._clock = work, clock
        self._jobs: dict[str, T] = {}
        self._waiting: dict[str, deque[str]] = {}
        self._runners: dict[str, set[asyncio.Task[None]]] = {}
        self._stopping = False

    def add(self, pipeline_id: str, job_id: str, job: T) -> None:
        if job_id in self._jobs:
            return
        self._jobs[job_id] = job
        self._waiting.setdefault(pipeline_id, deque()).append(job_id)
        if len(runners := self._runners.setdefault(pipeline_id, set())) < _AT_ONCE_PER_PIPELINE:
            runners.add(spawn(self._run(pipeline_id)))

    async def stop(self) -> None:
        """Finishes the jobs that have begun. Recovery frees the others once this replica has left."""
        self._stopping = True
        await asyncio.gather(*(runner for runners in self._runners.values() for runner in runners))

    async def _run(self, pipeline_id: str) -> None:
        waiting, runners = self._waiting[pipeline_id], self._runners[pipeline_id]
        while waiting and not self._stopping:
            job_id = waiting.popleft()
            try:
                await self._work(self._jobs[job_id])
            except Exception:  # Our own failure, such as no memory for a process. The job is still ours to do.
                log.exception("job postponed", job_id=job_id, pipeline_id=pipeline_id)
                await self._clock.sleep(_PAUSE_AFTER_FAILURE_S)
                waiting.append(job_id)
            else:
                del self._jobs[job_id]
        runners.discard(asyncio.current_task())
        if not runners:
            del self._waiting[pipeline_id], self._runners[pipeline_id]
