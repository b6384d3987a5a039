import asyncio
from itertools import count
from types import SimpleNamespace

import pytest

from notifier.scheduling.dispatcher import Dispatcher
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.window import MOST_IN_FLIGHT, ConcurrencyWindow
from shared.delivery.claims import Claim
from shared.store.delivering.deliveries import DeliveryRef
from shared.timing import Timing
from tests.harness.background import run
from tests.harness.clock import settle

WINDOW = ConcurrencyWindow().size(total=0, unproven=0)


class Scene:
    """A dispatcher whose requests stay in flight until the test ends them."""

    def __init__(self, clock):
        self.started, self.held, self._answers, self._numbers = [], [], {}, count()
        self.schedule = ReleaseSchedule(clock)
        self.dispatcher = Dispatcher(self._deliver, self.held.extend, self.schedule, clock, Timing())

    async def add(self, subscriber_id, how_many=1, size_bytes=2, **fields):
        target = SimpleNamespace(id=subscriber_id, settings=SimpleNamespace(max_concurrency=None))
        refs = [DeliveryRef(f"job {next(self._numbers)}", subscriber_id, 1) for _ in range(how_many)]
        self.dispatcher.add([Claim(ref, target, SimpleNamespace(size_bytes=size_bytes), **fields) for ref in refs])
        await settle()
        return refs

    async def end(self, refs, health_change=None):
        for ref in refs:
            self._answers.pop(ref).set_result(health_change)
        await settle()

    async def close(self):
        while self._answers:
            await self.end(list(self._answers))

    async def _deliver(self, claim, _):
        self.started.append(claim.ref)
        self._answers[claim.ref] = asyncio.get_running_loop().create_future()
        return await self._answers[claim.ref]


@pytest.fixture
def scene(clock):
    yield (scene := Scene(clock))
    run(scene.close())


async def test_a_full_window_starts_the_waiting_in_order_and_delays_no_other_subscriber(scene):
    busy, other = await scene.add("busy", WINDOW + 3), await scene.add("other")
    assert scene.started == busy[:WINDOW] + other
    await scene.end(busy[:2])
    assert scene.started == busy[:WINDOW] + other + busy[WINDOW:-1]
    assert (scene.held, scene.dispatcher.in_flight) == ([], WINDOW + 1)


async def test_claims_that_wait_too_long_for_a_slot_are_held_and_never_started(scene, clock):
    refs = await scene.add("a", WINDOW + 2)
    await clock.advance(Timing().longest_wait_for_slot_s)
    await scene.dispatcher.tidy()
    assert (scene.held, scene.schedule.overflowing) == ([], set())
    await clock.advance(0.01)
    await scene.dispatcher.tidy()
    assert (scene.held, scene.schedule.overflowing) == (refs[WINDOW:], {"a"})
    await scene.end(refs[:WINDOW])
    assert scene.started == refs[:WINDOW]


@pytest.mark.parametrize("change", ["down", "disabled"])
async def test_the_waiting_are_held_when_their_subscriber_fails(scene, change):
    refs = await scene.add("a", WINDOW + 2)
    await scene.end(refs[:1], change)
    assert (scene.started, scene.held) == (refs[:WINDOW], refs[WINDOW:])


async def test_a_rate_limited_claim_starts_at_its_slot(scene, clock):
    refs = await scene.add("a", not_before=clock.monotonic() + 0.5)
    await clock.advance(0.25)
    assert scene.started == []
    await clock.advance(0.25)
    assert scene.started == refs


async def test_a_rate_limited_claim_is_held_at_once_if_the_window_is_full(scene, clock):
    await scene.add("a", WINDOW)
    assert await scene.add("a", not_before=clock.monotonic() + 0.5) == scene.held


async def test_a_large_body_waits_for_an_empty_window_and_is_not_overtaken(scene):
    small, large, later = await scene.add("a"), await scene.add("a", size_bytes=25 * 2**20), await scene.add("a")
    assert scene.started == small
    await scene.end(small)
    assert scene.started == small + large
    await scene.end(large)
    assert scene.started == small + large + later


async def test_when_too_many_wait_the_longest_line_is_held(scene):
    await scene.add("short", WINDOW + 1)
    long = await scene.add("long", MOST_IN_FLIGHT)
    assert scene.held == long[WINDOW:]


async def test_a_replica_that_is_full_takes_more_only_once_a_request_ends(scene):
    refs = [ref for number in range(MOST_IN_FLIGHT) for ref in await scene.add(str(number))]
    waiting = asyncio.ensure_future(scene.dispatcher.until_not_full())
    await settle()
    assert (waiting.done(), scene.dispatcher.free_slots("new")) == (False, 0)
    await scene.end(refs[:1])
    assert (waiting.done(), scene.dispatcher.free_slots("new")) == (True, 1)


async def test_a_stop_holds_the_waiting_and_waits_for_those_in_flight(scene):
    refs = await scene.add("a", WINDOW + 1)
    stopping = asyncio.ensure_future(scene.dispatcher.stop())
    await settle()
    await scene.end(refs[1:WINDOW])
    assert (scene.held, stopping.done()) == (refs[WINDOW:], False)
    await scene.end(refs[:1])
    assert stopping.done()


async def test_a_window_with_a_request_in_flight_is_never_forgotten(scene, clock):
    await scene.add("a")
    for _ in range(3):
        await clock.advance(3600)
        await scene.dispatcher.tidy()
    assert scene.dispatcher.free_slots("a") == WINDOW - 1


async def test_only_deliveries_from_the_queue_count_as_live_traffic_and_only_briefly(scene, clock):
    await scene.add("a")
    assert not scene.dispatcher.has_live_traffic
    scene.dispatcher.add_live([])
    assert scene.dispatcher.has_live_traffic
    await clock.advance(2)
    assert not scene.dispatcher.has_live_traffic
