import asyncio

import asyncpg
import pytest

from shared.store.database import DatabaseUnavailable


async def test_our_own_mistake_is_not_taken_for_an_outage(database):
    with pytest.raises(asyncpg.InterfaceError, match="expects 1 argument"):
        await database.retrying().fetch("select $1::integer", [])


async def test_a_statement_that_timed_out_ends_on_the_server(database):
    with pytest.raises(DatabaseUnavailable, match="no answer in time"):
        async with database.session(0.2) as session:
            await session.fetch("select pg_sleep(600)", [])
    sleeping = "select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    async with asyncio.timeout(20):
        while await database.fetch(sleeping, []):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def test_a_lock_is_named_as_the_cause_and_keeps_the_connection(database):
    async with database.transaction(20) as holder:
        await holder.fetch("lock table attempts", [])
        ((before,),) = await database.fetch("select pg_backend_pid()", [])
        with pytest.raises(DatabaseUnavailable, match="lock timeout"):
            await database.fetch("select from attempts", [])
        assert await database.fetch("select pg_backend_pid()", []) == [(before,)]
