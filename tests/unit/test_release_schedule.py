from notifier.scheduling.release_schedule import ReleaseSchedule
from tests.harness.clock import take_due


async def test_subscribers_take_turns_and_each_is_due_once(clock):
    schedule = ReleaseSchedule(clock)
    schedule.add(["a", "b", "c", "a"])
    assert await take_due(schedule, 2) == ["a", "b"]
    schedule.add(["a", "c"])
    assert await take_due(schedule) == ["c", "a"]
    assert await take_due(schedule) == []


async def test_a_deferred_subscriber_is_passed_over_and_then_falls_due_by_itself(clock):
    schedule = ReleaseSchedule(clock)
    schedule.defer("a", 2)
    schedule.add(["a", "b"])
    await clock.advance(1.5)
    assert await take_due(schedule) == ["b"]
    await clock.advance(0.5)
    assert await take_due(schedule) == ["a"]


async def test_a_deferral_without_waking_only_ends(clock):
    schedule = ReleaseSchedule(clock)
    schedule.defer("a", 1, wake=False)
    await clock.advance(1)
    assert await take_due(schedule) == []
    schedule.add(["a"])
    assert await take_due(schedule) == ["a"]


async def test_a_second_deferral_replaces_the_first(clock):
    schedule = ReleaseSchedule(clock)
    schedule.defer("a", 1)
    schedule.defer("a", 3)
    await clock.advance(2)
    assert await take_due(schedule) == []
    await clock.advance(1)
    assert await take_due(schedule) == ["a"]


async def test_a_pipeline_with_many_due_subscribers_takes_turns_with_one_that_has_few(clock):
    schedule, many = ReleaseSchedule(clock), [f"busy {n}" for n in range(2000)]
    schedule.note_pipelines(dict.fromkeys(many, "busy") | {"quiet": "other"})
    schedule.add([*many, "quiet"])
    assert (await take_due(schedule, 3), schedule.is_shared) == (["busy 0", "quiet", "busy 1"], True)
