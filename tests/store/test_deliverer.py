"""The deliverer and the recorder on a real database, with a clock and a destination that the test controls."""

import asyncio
import json
from collections import Counter
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from notifier.deliverer import Deliverer
from notifier.destinations.http.statuses import result_of
from notifier.recorder import Recorder
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.window import ConcurrencyWindow
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claims
from shared.ids import new_id
from shared.model.pipeline import PipelineSettings
from shared.runtime.lease import Lease
from shared.runtime.outcomes import Outcomes
from shared.store.configuration.subscribers import get_subscribers
from shared.timing import Timing
from tests.actions.running import mask
from tests.harness.clock import settle
from tests.store import rows


class Notifier:
    def __init__(self, database, clock):
        self._database, self._clock, self.window = database, clock, ConcurrencyWindow()
        self.sent, self.published, self.answer = [], [], (200, None)
        self.lease = Lease()
        self.lease.renew(clock.monotonic(), clock.monotonic() + 8)
        publisher = SimpleNamespace(publish_soon=self.published.extend)
        replica = SimpleNamespace(
            hot_pool=database,
            admin_pool=database,
            publisher=publisher,
            traffic=Counter(),
            outcomes=Outcomes(database),
            timing=Timing(),
        )
        bodies, schedule = BodyCache(database, sandbox=None), ReleaseSchedule(clock)
        self.claims = Claims(database, new_id(), bodies)
        self.recorder = Recorder(replica, self.claims, schedule, clock)
        self._deliverer = Deliverer(self.claims, bodies, self, self.recorder, schedule, self.lease, clock, Timing())

    async def claim(self, jobs=1):
        self.pipeline = await rows.add_pipeline(self._database, {})
        refs = await rows.queue(self._database, self.pipeline, jobs)
        claimed = await self.claims.claim(self._database, refs, are_released=False)
        return await self.claims.prepare(claimed, self._clock.monotonic())

    async def deliver(self, *claims):
        """Returns the states of the deliveries that are still open."""
        for claim in claims:
            await self.start(claim)
        await self.recorder.flush()
        return sorted(await rows.states(self._database))

    def start(self, claim):
        return asyncio.ensure_future(self._deliverer.deliver(claim, self.window))

    async def send(self, _, body):
        self.sent.append(body.job_id)
        status, retry_after = self.answer
        return result_of(status, self._clock.time(), 1, b"", retry_after)


@pytest.fixture
def notifier(database, clock):
    return Notifier(database, clock)


async def test_a_success_closes_the_delivery_and_publishes_nothing(notifier):
    assert await notifier.deliver(*await notifier.claim()) == []
    assert (len(notifier.sent), notifier.published) == (1, [])


async def test_a_request_for_quiet_holds_the_next_delivery_and_dates_the_retry(notifier, clock):
    notifier.answer = 429, "64"
    assert await notifier.deliver(*await notifier.claim(2)) == ["held", "retrying"]
    (message,) = notifier.published
    assert (len(notifier.sent), message.routing_key) == (1, "retry.64s")
    assert json.loads(message.body)["dueAt"] == clock.time() + 64


async def test_a_410_disables_the_subscriber(notifier, database):
    notifier.answer, (claim,) = (410, None), await notifier.claim()
    assert await notifier.deliver(claim) == []
    assert (await get_subscribers(database, [claim.target.id]))[claim.target.id].status == "disabled"


async def test_a_claim_from_before_a_gap_in_the_heartbeats_is_held_unsent(notifier, clock):
    claims = await notifier.claim()
    await clock.advance(9)
    notifier.lease.renew(clock.monotonic(), clock.monotonic() + 8)
    assert (await notifier.deliver(*claims), notifier.sent) == (["held"], [])


def masked(pipeline):
    return replace(pipeline, settings=PipelineSettings(name="masked", actions=[mask("email")]))


@pytest.mark.parametrize(
    "edit",
    [
        lambda database, pipeline, _: rows.save(database, pipeline, masked(pipeline)),
        partial(rows.change_subscriber, paused=True),
        rows.delete_subscriber,
    ],
    ids=["mask", "pause", "delete"],
)
async def test_a_claim_that_still_waits_when_its_settings_change_is_not_sent(notifier, database, edit):
    (claim,), edited, (other,) = await notifier.claim(), notifier.pipeline, await notifier.claim()
    await edit(database, edited, claim.target.id)
    await notifier.claims.check_settings()
    await notifier.deliver(claim, other)
    assert notifier.sent == [other.ref.job_id]


async def test_sending_waits_while_the_attempt_log_has_stalled_for_a_second(notifier, database, clock):
    first, second = await notifier.claim(2)
    async with database.transaction() as session:
        await session.fetch("lock table attempts", [])
        await notifier.start(first)
        await clock.advance(1.1)
        waiting = notifier.start(second)
        await settle()
        assert notifier.sent == [first.ref.job_id]
    await waiting
    assert (await notifier.deliver(), len(notifier.sent)) == ([], 2)


async def test_in_a_storm_retries_share_messages_and_each_row_is_due_with_its_message(notifier, database, clock):
    notifier.answer, claims = (400, None), await notifier.claim(345)
    await asyncio.gather(*map(notifier.start, claims))
    assert await notifier.deliver() == ["retrying"] * 345
    messages = [json.loads(each.body) for each in notifier.published]
    assert [len(each.get("otherJobs", ())) for each in messages] == [0] * 300 + [14] * 3
    due_at = dict(await database.fetch("select job_id::text, due_at from open_deliveries where state_version = 2", []))
    for each in messages[300:]:
        assert {(due_at[job_id], version) for job_id, version in each["otherJobs"]} == {(due_at[each["jobId"]], 2)}
