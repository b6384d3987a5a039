"""Runs a stack in the foreground: the first signal stops it in order, and a second one kills it."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from fanpost.local.stack import Stack

# A signal to the process group can arrive twice, because make and sudo pass theirs on.
REPEATED_SIGNAL_SECONDS = 0.25


def run_until_signalled(stack: Stack, once_ready: Callable[[Stack], Awaitable[None]]) -> bool:
    """Returns whether `once_ready` ran to its end. No child process is left running in either case."""
    return asyncio.run(_run(stack, once_ready))


async def _run(stack: Stack, once_ready: Callable[[Stack], Awaitable[None]]) -> bool:
    async def serve() -> None:
        await stack.start()
        await once_ready(stack)

    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(256))  # Every child may be waited for at once.
    serving, kill_now = asyncio.create_task(serve()), asyncio.Event()
    first_signal_at: float | None = None

    def on_signal(number: signal.Signals) -> None:
        nonlocal first_signal_at
        if first_signal_at is None:
            first_signal_at = loop.time()
            serving.cancel()
        elif number != signal.SIGHUP and loop.time() - first_signal_at > REPEATED_SIGNAL_SECONDS:
            kill_now.set()

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in [signal.SIGINT, signal.SIGTERM] + ([] if under_nohup else [signal.SIGHUP]):
        loop.add_signal_handler(number, on_signal, number)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        await stack.stop(kill_now)
    return not serving.cancelled()
