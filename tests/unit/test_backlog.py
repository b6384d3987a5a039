import asyncio
from types import SimpleNamespace

from shared.store.receiving.pending_jobs import JobGroup
from splitter.backlog import Backlog
from tests.harness.clock import settle


class Work:
    """Splits one job in each turn, once `may_end` is set. A job's id is a letter."""

    def __init__(self, clock):
        self.pending, self.begun, self.may_end, self.failures = {}, [], asyncio.Event(), 0
        self.backlog = Backlog(self._claim, self._split, clock)

    async def add(self, pipeline_id, job_ids, *, needs_sandbox=False):
        self.pending.setdefault(group := JobGroup(pipeline_id, needs_sandbox), []).extend(job_ids)
        self.backlog.add(group)
        await settle()

    async def finish(self):
        self.may_end.set()
        for _ in range(20):
            await settle()

    async def _claim(self, group, most, except_ids):
        return [SimpleNamespace(id=id_) for id_ in self.pending[group] if id_ not in except_ids][:most]

    async def _split(self, group, jobs):
        self.begun.append(jobs[0].id)
        await self.may_end.wait()
        await asyncio.sleep(0)
        if self.failures:
            self.failures -= 1
            raise MemoryError
        self.pending[group].remove(jobs[0].id)
        return jobs[1:]


async def test_a_pipelines_slow_jobs_wait_only_behind_its_own_and_each_is_done_once(clock):
    work = Work(clock)
    await work.add("busy", "abcdef", needs_sandbox=True)
    await work.add("other", "y", needs_sandbox=True)
    await work.add("busy", "z")
    assert work.begun == list("abcdyz")
    await work.finish()
    assert work.begun == list("abcdyzef")


async def test_pipelines_take_turns_however_long_their_backlogs_are(clock):
    work = Work(clock)
    for number in range(8):
        await work.add(f"flood {number}", [f"{number}-{n}" for n in range(10)])
    await work.add("small", "z")
    assert "flood 0" in work.backlog.pipelines_behind()
    await work.finish()
    assert work.begun.index("z") < 20
    assert (len(work.begun), work.backlog.pipelines_behind()) == (81, set())


async def test_a_job_whose_work_raises_is_claimed_again_after_a_pause(clock):
    (work := Work(clock)).failures = 1
    await work.add("pipeline", "a")
    await work.finish()
    assert work.begun == ["a"]
    await clock.advance(60)
    assert work.begun == ["a", "a"]


async def test_a_stop_finishes_what_has_begun_and_begins_no_more(clock):
    work = Work(clock)
    await work.add("pipeline", "abcdef", needs_sandbox=True)
    stopping = asyncio.ensure_future(work.backlog.stop())
    await settle()
    assert not stopping.done()
    work.may_end.set()
    await stopping
    assert work.begun == list("abcd")
