"""Runs plans in child processes, where a large body stalls no event loop and a plug-in can be stopped."""

from __future__ import annotations

import asyncio
import os
import pickle
import resource
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import NamedTuple, TypeVar

from shared.actions.plan import Plan
from shared.actions.process import Outcome, Webhook, failure, process, route_stored
from shared.actions.route import Route
from shared.actions.routing import MatchedSubscriber
from shared.body.reading import Body, is_labelled_json
from shared.concurrency.slots import Capacity, FairSlots
from shared.expressions.work_limit import NeedsSandbox, inline, unlimited, within

INLINE_BYTES = 2**16
LARGE_BYTES = 2**20
_INLINE_CONDITION_BYTES = 2**20
"""Limits a body's size times the number of conditions that read it, since each may walk through all of it."""
_COMMON = Capacity(slots=8, size_bytes=50 * 2**20)
_WHOLE = Capacity(slots=32, size_bytes=100 * 2**20)
_TRIES = 3
"""A worker may be killed by chance, as when the machine runs out of memory."""
_WORKER_BYTES = 2**30
_WORKER_BYTES_PER_BODY_BYTE = 120
_IDLE_S = 30
_START_S = 60
_ALLOWANCE_S_PER_BYTE = 2 / 2**20
# Importing fanpost first keeps another package named `shared` from being taken for ours.
_WORKER = f"import fanpost, {__name__} as sandbox; sandbox.serve()"

T = TypeVar("T")


class WorkerFailed(Exception):
    """The child process timed out or died."""


class _Limits(NamedTuple):
    timeout_s: float
    memory_bytes: int


class _WorkerDied(WorkerFailed):
    pass


def runs_inline(plan: Plan, size_bytes: int) -> bool:
    if plan.chain.needs_sandbox or size_bytes * plan.index.body_conditions > _INLINE_CONDITION_BYTES:
        return False
    return size_bytes <= INLINE_BYTES or not plan.reads_body


def process_inline(plan: Plan, webhook: Webhook) -> Outcome | None:
    """Returns None if the plan's expressions and templates turn out to be too much work for an event loop."""
    return within(partial(process, plan, webhook))


class Sandbox:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._slots = FairSlots(common=_COMMON, whole=_WHOLE)
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    def slot(self, pipeline_id: str, size_bytes: int) -> AbstractAsyncContextManager[None]:
        """Reserves a worker for `process`. Enter it before loading the body, which takes many times its size."""
        return self._slots.slot(pipeline_id, size_bytes)

    async def process(self, plan: Plan, webhook: Webhook) -> Outcome:
        size_bytes = len(webhook.body.data)
        if runs_inline(plan, size_bytes) and (outcome := process_inline(plan, webhook)):
            return outcome
        try:
            return await self.run_in_worker(partial(process, plan, webhook), size_bytes)
        except WorkerFailed as error:
            names = ", ".join(action.type for action in plan.chain.actions)
            return await asyncio.to_thread(failure, plan, webhook, f"{names}: {error}")

    async def route(
        self,
        pipeline_id: str,
        routes: Sequence[Route],
        webhook: Webhook,
        result: Body | None,
        *,
        is_withheld: bool = False,
    ) -> Sequence[MatchedSubscriber]:
        """Evaluates conditions and order keys on a stored job. Raises WorkerFailed."""
        if is_withheld and result and not is_labelled_json(result):
            # Conditions would see the payload in place of such a result, and a count would tell what it holds.
            webhook = webhook._replace(body=Body.of_json("null"))
        work = partial(route_stored, routes, webhook, result)
        size_bytes = len(webhook.body.data) + len(result.data if result else b"")
        await asyncio.sleep(0)  # Callers route hundreds of jobs in a row.
        is_slow = size_bytes * len(routes) > _INLINE_CONDITION_BYTES
        return await self.run(pipeline_id, work, size_bytes, needs_sandbox=is_slow)

    async def run(self, pipeline_id: str, work: partial[T], size_bytes: int, *, needs_sandbox: bool = False) -> T:
        """Runs work on a body of this size, in a child process if it is large or slow. Raises WorkerFailed."""
        if size_bytes <= INLINE_BYTES and not needs_sandbox:
            with suppress(NeedsSandbox):
                return inline(work)
        async with self.slot(pipeline_id, size_bytes):
            return await self.run_in_worker(work, size_bytes)

    async def run_in_worker(self, work: partial[T], size_bytes: int) -> T:
        """To be called in a slot. Raises WorkerFailed."""
        for _ in range(_TRIES - 1):
            with suppress(_WorkerDied):
                return await self._try_in_worker(work, size_bytes)
        return await self._try_in_worker(work, size_bytes)

    async def _try_in_worker(self, work: partial[T], size_bytes: int) -> T:
        limits = _Limits(
            self._timeout_s + size_bytes * _ALLOWANCE_S_PER_BYTE,
            _WORKER_BYTES + size_bytes * _WORKER_BYTES_PER_BODY_BYTE,
        )
        worker = await self._acquire_worker()
        try:
            async with asyncio.timeout(limits.timeout_s):
                result = await _call_worker(worker, work, limits)
        except BaseException as error:
            _kill(worker)
            if isinstance(error, TimeoutError):
                raise WorkerFailed(f"timed out, with no result after {limits.timeout_s:.3g} s") from None
            if isinstance(error, asyncio.IncompleteReadError | ConnectionError):
                cause = (
                    f"the process that ran the actions died {_TRIES} times; it may use {limits.memory_bytes >> 20} MiB"
                )
                raise _WorkerDied(cause) from None
            raise
        self._idle[worker] = asyncio.get_running_loop().call_later(_IDLE_S, self._retire, worker)
        return result

    async def close(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)
            await worker.wait()

    async def _acquire_worker(self) -> Process:
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.returncode is None:
                return worker
        worker = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", _WORKER, stdin=PIPE, stdout=PIPE, start_new_session=True, limit=LARGE_BYTES
        )
        assert worker.stdout
        await asyncio.wait_for(worker.stdout.readexactly(1), _START_S)
        return worker

    def _retire(self, worker: Process) -> None:
        self._idle.pop(worker).cancel()
        _kill(worker)


def _kill(worker: Process) -> None:
    if worker.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)


async def _call_worker(worker: Process, work: partial[T], limits: _Limits) -> T:
    assert worker.stdin
    assert worker.stdout
    worker.stdin.write(pickle.dumps((work, limits)))
    length = int.from_bytes(await worker.stdout.readexactly(8))
    result: T = pickle.loads(await worker.stdout.readexactly(length))
    return result


def serve() -> None:
    requests, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # A plug-in may print.
    os.nice(5)
    results.write(b"!")
    with suppress(EOFError, BrokenPipeError):
        while True:
            results.flush()
            work, limits = pickle.load(requests)
            with suppress(ValueError):  # The system's own limit is lower.
                resource.setrlimit(
                    resource.RLIMIT_DATA, (limits.memory_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1])
                )
            signal.alarm(int(limits.timeout_s) + 5)  # Ends a hung plug-in even if the parent was killed.
            result = pickle.dumps(unlimited(work))
            signal.alarm(0)
            results.write(len(result).to_bytes(8))
            results.write(result)
