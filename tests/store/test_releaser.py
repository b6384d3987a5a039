import asyncio
from itertools import pairwise

import pytest

from notifier.scheduling.backlog_cleaner import BacklogCleaner
from notifier.scheduling.dispatcher import Dispatcher
from notifier.scheduling.release_schedule import ReleaseSchedule
from notifier.scheduling.releaser import Releaser
from shared.actions.routing import UNKNOWN_ORDER_KEY
from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claims
from shared.ids import new_id
from shared.store.delivering.deliveries import claim_deliveries, record_attempts
from shared.store.delivering.outages import Evidence, Unavailability, disable_if_enabled, note_unavailability
from shared.store.history.jobs import summarize_jobs
from shared.timing import Timing
from tests.harness.clock import settle, take_due
from tests.store import rows


class Notifier:
    """A notifier's scheduling. Its requests end at once, and are not recorded, so their rows stay `sending`."""

    def __init__(self, database, clock):
        self.sent, self.schedule = [], ReleaseSchedule(clock)
        self.dispatcher = Dispatcher(self._deliver, self._hold, self.schedule, clock, Timing())
        claims = Claims(database, new_id(), BodyCache(database, sandbox=None))
        self.cleaner = BacklogCleaner(database, clock)
        self.releaser = Releaser(database, claims, self.dispatcher, self.schedule, self.cleaner, print, clock, Timing())

    async def release(self, subscriber_id):
        """Runs one round, and returns the jobs that it started."""
        before = len(self.sent)
        await self.releaser.release([subscriber_id])
        await settle()
        return [claim.ref.job_id for claim in self.sent[before:]]

    async def scan(self):
        await self.releaser.scan()
        return await take_due(self.schedule)

    async def _deliver(self, claim, _):
        self.sent.append(claim)

    def _hold(self, refs):
        pytest.fail(f"More was released than the window admits: {refs}")


@pytest.fixture
def notifier(database, clock):
    return Notifier(database, clock)


async def held(database, settings, order_keys):
    """Holds a delivery for each order key. Returns the pipeline, its subscriber's id and the jobs' ids."""
    pipeline = await rows.add_pipeline(database, settings)
    refs = [ref for key in order_keys for ref in await rows.queue(database, pipeline, order_key=key)]
    await claim_deliveries(database, refs, new_id(), overflowing_ids=pipeline.subscribers)
    return pipeline, refs[0].subscriber_id, [ref.job_id for ref in refs]


async def mark_down(database, id_, job_id, probe_after_s, *, was_answered=False):
    attempt = Unavailability(id_, 0, job_id, "A cause", True, was_answered, 0)
    assert await note_unavailability(database, [attempt], probe_after_s) == [id_]


async def test_a_paused_subscribers_deliveries_are_released_only_once_it_is_resumed(database, notifier):
    pipeline, id_, job_ids = await held(database, {"paused": True}, [None] * 3)
    assert (await notifier.scan(), await notifier.release(id_)) == ([], [])
    await rows.change_subscriber(database, pipeline, id_, paused=False)
    assert await notifier.scan() == [id_]
    assert sorted(await notifier.release(id_)) == job_ids


async def test_replicas_that_release_at_once_share_max_concurrency(database, clock):
    _, id_, job_ids = await held(database, {"maxConcurrency": 3}, [None] * 10)
    notifiers = [Notifier(database, clock) for _ in range(4)]
    rounds = await asyncio.gather(*(each.release(id_) for each in notifiers))
    assert sorted(job_id for started in rounds for job_id in started) == job_ids[:3]
    sent = [claim for each in notifiers for claim in each.sent]
    await record_attempts(database, [rows.attempt(sent[0].ref, "failed")])
    assert await notifiers[0].release(id_) == job_ids[3:4]


async def test_a_round_fills_the_window_and_the_overflow_ends_with_the_backlog(database, notifier):
    window = notifier.dispatcher.free_slots("any")
    _, id_, job_ids = await held(database, {}, [None] * (window + 1))
    notifier.schedule.overflowing.add(id_)
    assert sorted(await notifier.release(id_)) == job_ids[:window]
    assert (await take_due(notifier.schedule), notifier.schedule.overflowing) == ([id_], {id_})
    assert await notifier.release(id_) == job_ids[window:]
    assert (await take_due(notifier.schedule), notifier.schedule.overflowing) == ([], set())


async def test_a_rate_limit_gives_each_request_a_start_time_of_its_own(database, notifier, clock):
    _, id_, _ = await held(database, {"ratePerSecond": 50}, [None] * 20)
    assert await notifier.release(id_) == []
    await clock.advance(1)
    gaps_s = [later.not_before - earlier.not_before for earlier, later in pairwise(notifier.sent)]
    assert gaps_s == pytest.approx([1 / 50] * 4, abs=1e-4)
    assert await take_due(notifier.schedule) == [id_]


async def test_each_order_key_has_one_delivery_in_flight_and_a_retry_keeps_its_place(database, notifier):
    _, id_, (first, _, other, next_other) = await held(database, {}, [1, 1, 2, 2])
    assert sorted(await notifier.release(id_)) == [first, other]
    assert await notifier.release(id_) == []
    refs = {claim.ref.job_id: claim.ref for claim in notifier.sent}
    await record_attempts(database, [rows.attempt(refs[first], "retrying"), rows.attempt(refs[other], "succeeded")])
    assert await notifier.release(id_) == [next_other]


async def test_a_subscriber_that_is_down_gets_one_probe(database, notifier):
    _, id_, job_ids = await held(database, {}, [None] * 5)
    await mark_down(database, id_, job_ids[0], probe_after_s=0)
    await notifier.release(id_)
    assert [claim.kind for claim in notifier.sent] == ["probe"]


async def test_a_subscriber_that_is_down_gets_nothing_before_its_probe_is_due(database, notifier):
    _, id_, job_ids = await held(database, {}, [None])
    await mark_down(database, id_, job_ids[0], probe_after_s=600)
    assert (await notifier.scan(), await notifier.release(id_)) == ([], [])


async def test_the_held_deliveries_of_a_disabled_subscriber_fail_without_a_request(database, notifier):
    _, id_, job_ids = await held(database, {}, [None] * 2)
    assert await disable_if_enabled(database, Evidence(id_, 0, job_ids[0], "HTTP 410 Gone"))
    assert (await notifier.scan(), await notifier.release(id_)) == ([id_], [])
    await notifier.cleaner.end_slice()
    assert [job.status for job in await summarize_jobs(database, job_ids)] == ["failed"] * 2


async def test_a_subscriber_that_is_down_but_answers_is_probed_with_its_newest_free_delivery(database, notifier):
    _, id_, job_ids = await held(database, {}, [1, 2, 3, 1])
    await mark_down(database, id_, job_ids[0], probe_after_s=600, was_answered=True)
    assert (await notifier.scan(), await notifier.release(id_)) == ([id_], [job_ids[2]])


@pytest.mark.parametrize(("was_paused", "kinds"), [(False, ["last try"]), (True, [])])
async def test_time_spent_paused_does_not_count_toward_the_retry_period(database, notifier, was_paused, kinds):
    pipeline, id_, job_ids = await held(database, {"paused": was_paused}, [None])
    await mark_down(database, id_, job_ids[0], probe_after_s=600)
    await database.fetch("update open_deliveries set first_tried_at = now() - interval '5 days'", [])
    began = "tstzmultirange(tstzrange(lower(pauses) - interval '4 days', upper(pauses)))"
    await database.fetch(f"update subscribers set pauses = {began} where paused", [])
    await rows.change_subscriber(database, pipeline, id_, paused=False)
    await database.fetch("update subscribers set probe_at = now() + interval '1 hour'", [])
    await notifier.release(id_)
    assert [claim.kind for claim in notifier.sent] == kinds


async def test_a_subscriber_whose_row_is_locked_holds_up_no_other(database, notifier):
    (_, locked_id, _), (_, id_, job_ids) = [await held(database, {}, [None]) for _ in range(2)]
    async with database.transaction() as session:
        await session.fetch("select from subscribers where id = $1 for update", [locked_id])
        await notifier.releaser.release([locked_id, id_])
    await settle()
    assert [claim.ref.job_id for claim in notifier.sent] == job_ids


async def finish(database, notifier):
    await record_attempts(database, [rows.attempt(claim.ref, "succeeded") for claim in notifier.sent])
    notifier.sent.clear()


async def test_a_delivery_whose_key_is_unknown_goes_after_all_earlier_and_before_all_later(database, notifier):
    _, id_, job_ids = await held(database, {}, [2, 1, UNKNOWN_ORDER_KEY, UNKNOWN_ORDER_KEY, 1, 3])
    for start, end in pairwise([0, 2, 3, 4, 6]):
        assert sorted(await notifier.release(id_)) == job_ids[start:end]
        assert await notifier.release(id_) == []
        await finish(database, notifier)


async def test_a_replay_whose_key_is_unknown_keeps_its_order_and_does_not_wait_for_live_traffic(database, notifier):
    _, id_, (live, first, second) = await held(database, {}, [1, UNKNOWN_ORDER_KEY, 2])
    await database.fetch("update open_deliveries set seq = seq + first_replay_seq() where job_id <> $1", [live])
    assert sorted(await notifier.release(id_)) == [live, first]
    await finish(database, notifier)
    assert await notifier.release(id_) == [second]


@pytest.mark.parametrize("has_keys", [False, True])
async def test_probes_reach_beyond_the_oldest_deliveries_when_all_have_been_tried(database, notifier, has_keys):
    _, id_, job_ids = await held(database, {}, [n + 1 if has_keys else None for n in range(40)])
    await database.fetch("update open_deliveries set is_tried = true, attempts = 1 + (seq > 30)::integer * 100", [])
    await mark_down(database, id_, job_ids[0], probe_after_s=0)
    probed = set()
    for _ in range(40):
        await database.fetch("update subscribers set probe_at = now()", [])
        probed.update(await notifier.release(id_))
        await record_attempts(database, [rows.attempt(notifier.sent.pop().ref, "held")])
    assert probed & set(job_ids[30:])
    assert probed & set(job_ids[:30])


async def test_many_blocked_keys_are_passed_once_and_again_only_after_a_change_or_a_rest(database, notifier, clock):
    _, id_, _ = await held(database, {}, [n // 2 + 1 for n in range(500)])
    await database.fetch("update open_deliveries set state = 'retrying' where seq % 2 = 1", [])

    async def rounds():
        count = 0
        while await take_due(notifier.schedule):
            assert await notifier.release(id_) == []
            await clock.advance(0.1)
            count += 1
        return count

    await notifier.releaser.scan()
    assert (await rounds(), await notifier.scan()) == (2, [])
    notifier.schedule.add_changed({id_})
    assert await rounds() == 2
    await clock.advance(5)
    assert await notifier.scan() == [id_]
