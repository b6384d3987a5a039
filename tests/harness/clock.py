"""A clock that stands still until a test moves it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from shared.concurrency.clock import Clock


async def settle():
    """Lets the tasks that wait for neither time nor I/O run until they block."""
    for _ in range(20):
        await asyncio.sleep(0)


@dataclass
class ManualTimer:
    due_at: float
    callback: Callable

    def cancel(self):
        self.callback = lambda: None


class ManualClock(Clock):
    def __init__(self):
        self._now, self._timers = 1000.0, []

    def monotonic(self):
        return self._now

    def time(self):
        return 1_800_000_000 + self._now

    def call_later(self, delay_s, callback):
        self._timers.append(timer := ManualTimer(self._now + delay_s, callback))
        return timer

    async def sleep(self, delay_s):
        if delay_s > 0:
            self.call_later(delay_s, (woken := asyncio.Event()).set)
            await woken.wait()

    async def advance(self, seconds):
        """Runs each timer at its due time, and then the tasks that it wakes."""
        end = self._now + seconds
        await settle()
        while due := [timer for timer in self._timers if timer.due_at <= end]:
            self._timers.remove(timer := min(due, key=lambda timer: timer.due_at))
            self._now = timer.due_at
            timer.callback()
            await settle()
        self._now = end


async def take_due(schedule, most=100):
    """Returns the subscribers that a ReleaseSchedule has due, without waiting for any."""
    taking = asyncio.ensure_future(schedule.take(most))
    await settle()
    return [] if taking.cancel() else taking.result()
