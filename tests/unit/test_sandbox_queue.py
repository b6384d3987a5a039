import asyncio

from splitter.sandbox_queue import SandboxQueue
from tests.harness.clock import settle


def blocked_queue(clock):
    """Returns a queue, the list of the jobs that it has begun, and the event that lets them end."""
    begun, may_end = [], asyncio.Event()

    async def work(job):
        begun.append(job)
        await may_end.wait()

    return SandboxQueue(work, clock), begun, may_end


async def add(queue, pipeline_id, jobs):
    for job in jobs:
        queue.add(pipeline_id, job, job)
    await settle()


async def test_a_pipelines_jobs_wait_only_behind_its_own_and_each_is_done_once(clock):
    queue, begun, may_end = blocked_queue(clock)
    await add(queue, "busy", "abcdefaf")
    await add(queue, "other", "z")
    assert begun == list("abcdz")
    may_end.set()
    await settle()
    assert begun == list("abcdzef")


async def test_a_job_that_is_done_may_come_again_as_in_a_replay(clock):
    queue, begun, may_end = blocked_queue(clock)
    may_end.set()
    await add(queue, "pipeline", "a")
    await add(queue, "pipeline", "a")
    assert begun == ["a", "a"]


async def test_a_job_whose_work_raises_is_tried_again_after_a_pause(clock):
    tries = []

    async def fail_once(job):
        tries.append(job)
        if len(tries) == 1:
            raise MemoryError

    await add(SandboxQueue(fail_once, clock), "pipeline", "a")
    await clock.advance(1)
    assert tries == ["a"]
    await clock.advance(60)
    assert tries == ["a", "a"]


async def test_a_stop_finishes_what_has_begun_and_begins_no_more(clock):
    queue, begun, may_end = blocked_queue(clock)
    await add(queue, "pipeline", "abcdef")
    stopping = asyncio.ensure_future(queue.stop())
    await settle()
    assert not stopping.done()
    may_end.set()
    await stopping
    assert begun == list("abcd")
