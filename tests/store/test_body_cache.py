import asyncio
from dataclasses import replace

import pytest

from shared.delivery.body_cache import BodyCache
from shared.store.database import DatabaseUnavailable
from tests.harness.clock import settle
from tests.store import rows

LARGE = b"x" * 100_000
MORE_THAN_THE_BUDGET = 2**30


class Watched:
    """Passes statements on to the database, and counts them."""

    def __init__(self, database):
        self._database, self.statements, self.is_down = database, 0, False

    def allowing_for(self, _):
        return self

    async def fetch(self, text, arguments):
        self.statements += 1
        if self.is_down:
            raise DatabaseUnavailable("down")
        return await self._database.fetch(text, arguments)


async def loaded(database, data, jobs=1):
    refs = await rows.queue(database, await rows.add_pipeline(database, {}), jobs, data)
    cache = BodyCache(watched := Watched(database), sandbox=None)
    bodies = await cache.load([ref.job_id for ref in refs])
    watched.statements = 0
    return cache, watched, list(bodies.values())


async def read(cache, body):
    async with cache.with_data(body) as whole:
        return whole.data


async def test_a_small_body_is_shared_while_a_claim_uses_it_and_no_longer(database):
    cache, watched, (body,) = await loaded(database, b"[1]")
    assert (body.data, body.headers) == (b"[1]", {"content-type": "application/json"})
    job_id = body.job_id
    assert (await cache.load([job_id]))[job_id] is body
    assert watched.statements == 0
    del body
    await cache.load([job_id])
    assert watched.statements == 1


async def test_a_large_body_is_fetched_once_for_all_who_send_it_at_the_same_time(database):
    cache, watched, (body,) = await loaded(database, LARGE)
    assert (body.data, body.size_bytes) == (None, len(LARGE))
    assert await asyncio.gather(*(read(cache, body) for _ in range(5))) == [LARGE] * 5
    assert watched.statements == 1
    await read(cache, body)
    assert watched.statements == 2


async def test_bodies_that_do_not_fit_the_memory_budget_together_take_turns(database):
    cache, watched, bodies = await loaded(database, LARGE, 2)
    first, second = (replace(body, size_bytes=MORE_THAN_THE_BUDGET) for body in bodies)
    async with cache.with_data(first):
        reading = asyncio.ensure_future(read(cache, second))
        await settle()
        assert watched.statements == 1
    assert await reading == LARGE


async def test_a_fetch_that_fails_gives_its_memory_back(database):
    cache, watched, (body,) = await loaded(database, LARGE)
    body, watched.is_down = replace(body, size_bytes=MORE_THAN_THE_BUDGET), True
    with pytest.raises(DatabaseUnavailable):
        await read(cache, body)
    watched.is_down = False
    assert await read(cache, body) == LARGE
