"""Jobs that could not be worked on as their messages arrived. Pipelines take turns at them.

These jobs wait in PostgreSQL, and a splitter claims only a few at a time. So a new splitter takes part at once.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import structlog

from shared.concurrency.clock import Clock
from shared.concurrency.tasks import spawn

log = structlog.get_logger()


class _Group(Protocol):
    @property
    def pipeline_id(self) -> str: ...
    @property
    def needs_sandbox(self) -> bool: ...


class _Job(Protocol):
    @property
    def id(self) -> str: ...


G = TypeVar("G", bound=_Group)
J = TypeVar("J", bound=_Job)

_TURNS_AT_ONCE = 4
"""One pipeline's slow commit therefore stops no other, and half of the pool's connections stay free for messages."""
_SANDBOX_JOBS_AT_ONCE = 4
_FEWEST_CLAIMED = 4
_MOST_CLAIMED = 256
_QUICK_S = 0.25
"""The next claim is larger if the last one's jobs took less than this, and smaller otherwise."""
_PAUSE_AFTER_FAILURE_S = 5


@dataclass(slots=True)
class _Progress(Generic[J]):
    waiting: deque[J] = field(default_factory=deque)
    claimed_ids: set[str] = field(default_factory=set)
    """Of the jobs that wait here, and of those that are being worked on."""
    runners: set[asyncio.Task[None]] = field(default_factory=set)
    claiming: asyncio.Lock = field(default_factory=asyncio.Lock)
    may_have_more: bool = True
    is_behind: bool = True
    claim_size: int = _FEWEST_CLAIMED
    claimed_at: float = 0


class Backlog(Generic[G, J]):
    def __init__(
        self,
        claim: Callable[[G, int, Collection[str]], Awaitable[list[J]]],
        work: Callable[[G, list[J]], Awaitable[list[J]]],
        clock: Clock,
    ) -> None:
        """`claim` claims up to a number of the group's oldest jobs, except those with the given ids.

        `work` does some of the jobs, and returns the rest.
        """
        self._claim, self._work, self._clock = claim, work, clock
        self._groups: dict[G, _Progress[J]] = {}
        self._turns = asyncio.Semaphore(_TURNS_AT_ONCE)
        self._stopping = False

    def add(self, group: G) -> None:
        """Starts work on the group's unclaimed jobs."""
        progress = self._groups.setdefault(group, _Progress())
        progress.may_have_more = True
        self._start_runners(group, progress)

    def pipelines_behind(self) -> set[str]:
        """Returns those whose new jobs should join the backlog, so that they do not overtake it."""
        return {group.pipeline_id for group, each in self._groups.items() if each.is_behind and not group.needs_sandbox}

    async def stop(self) -> None:
        """Finishes the jobs that have begun. The others stay claimed."""
        self._stopping = True
        await asyncio.gather(*(runner for each in self._groups.values() for runner in each.runners))

    def _start_runners(self, group: G, progress: _Progress[J]) -> None:
        while not self._stopping and len(progress.runners) < (_SANDBOX_JOBS_AT_ONCE if group.needs_sandbox else 1):
            progress.runners.add(spawn(self._run(group, progress)))

    async def _run(self, group: G, progress: _Progress[J]) -> None:
        while not self._stopping:
            try:
                if not await self._has_jobs(group, progress):
                    break
                await self._take_turn(group, progress)
            except Exception:  # Our own failure, such as no memory for a process. The jobs are claimed again.
                log.exception("jobs postponed", pipeline_id=group.pipeline_id)
                await self._clock.sleep(_PAUSE_AFTER_FAILURE_S)
                progress.may_have_more = True
        progress.runners.discard(asyncio.current_task())
        if not progress.runners:
            del self._groups[group]

    async def _has_jobs(self, group: G, progress: _Progress[J]) -> bool:
        async with progress.claiming:
            while not progress.waiting and progress.may_have_more:
                was_quick = self._clock.monotonic() - progress.claimed_at < _QUICK_S
                size = progress.claim_size * 4 if was_quick else progress.claim_size // 2
                progress.claim_size = size = min(max(size, _FEWEST_CLAIMED), _MOST_CLAIMED)
                progress.may_have_more = False
                async with self._turns:
                    jobs = await self._claim(group, size, set(progress.claimed_ids))
                progress.waiting += jobs
                progress.claimed_ids.update(job.id for job in jobs)
                progress.claimed_at, progress.is_behind = self._clock.monotonic(), len(jobs) == size
                progress.may_have_more |= progress.is_behind
            return bool(progress.waiting)

    async def _take_turn(self, group: G, progress: _Progress[J]) -> None:
        """The sandbox shares out its workers itself, so a job that waits for one takes no turn from others."""
        jobs = [progress.waiting.popleft() for _ in range(1 if group.needs_sandbox else len(progress.waiting))]
        try:
            async with nullcontext() if group.needs_sandbox else self._turns:
                rest = await self._work(group, jobs)
        finally:
            progress.claimed_ids.difference_update(job.id for job in jobs)
        progress.waiting += rest
        progress.claimed_ids.update(job.id for job in rest)
