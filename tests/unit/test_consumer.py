import asyncio
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from notifier.consumer import NotificationHandler
from notifier.scheduling.release_schedule import ReleaseSchedule
from shared.broker.messages import BurstMessage, Notification
from shared.broker.topology import DELIVERY_QUEUES, NOTIFICATIONS
from shared.store.monitoring.replicas import Progress
from tests.harness.clock import settle


class Claims:
    """Each claim waits for the test, and finds every delivery gone."""

    def __init__(self):
        self.asked, self.may_end = [], asyncio.Semaphore(0)

    async def claim(self, _db, refs, **_):
        self.asked.append(refs[0].subscriber_id)
        await self.may_end.acquire()
        return []

    async def prepare(self, *_):
        return []


def handler_of(claims, clock):
    pool = SimpleNamespace(retrying=lambda: None)
    replica = SimpleNamespace(hot_pool=pool, progress=Progress.of(len(DELIVERY_QUEUES)))
    return NotificationHandler(replica, claims, SimpleNamespace(until_not_full=settle), ReleaseSchedule(clock), clock)


@pytest.mark.parametrize(("pass_s", "expected_s"), [(1 / 256, 2 / 256), (1 / 32, 1 / 4 + 1 / 32)])
async def test_a_burst_waits_a_limited_time_for_the_passes_of_the_event_loop_to_be_short(pass_s, expected_s):
    """Each reading of this clock is one pass later than the last."""
    clock = SimpleNamespace(monotonic=partial(next, times := count(0, pass_s)))
    await handler_of(Claims(), clock)._until_loop_keeps_up()
    assert next(times) == expected_s


async def test_a_burst_makes_no_claim_while_an_ordinary_message_is_handled(clock):
    handler = handler_of(claims := Claims(), clock)
    ordinary = asyncio.ensure_future(handler.handle(NOTIFICATIONS, [Notification("job", "quiet", 0)]))
    burst = asyncio.ensure_future(handler.handle_burst(DELIVERY_QUEUES[1], [BurstMessage(["job"], "busy")]))
    for _ in range(3):
        await settle()
    assert claims.asked == ["quiet"]
    for task in (ordinary, burst):
        claims.may_end.release()
        await task
    assert claims.asked == ["quiet", "busy"]
