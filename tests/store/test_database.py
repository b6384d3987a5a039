import asyncio
from datetime import timedelta

import asyncpg
import pytest

from shared.store.database import DatabaseUnavailable
from shared.store.delivering.recovery import end_abandoned_transactions
from tests.store import rows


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


@pytest.mark.parametrize("host", ["node", "long" * 20])
async def test_an_idle_transaction_is_ended_only_if_its_replica_is_dead(database, database_url, host):
    """A replica that migrates has not sent a heartbeat yet, and a restarted container keeps its host and pid."""
    name = f"fanpost ingest {host}:7 eu"
    connection = await asyncpg.connect(database_url, server_settings={"application_name": name})
    await connection.execute("begin; select from encryption for update")
    heartbeat = (
        "insert into replicas (id, role, host, pid, seen_at) values (gen_random_uuid(), 'ingest', $1, 7, now() + $2)"
    )
    assert await end_abandoned_transactions(database, timeout_s=0) == []
    for hours in (-1, 1, 0):
        await database.fetch(heartbeat, [host, timedelta(hours=hours)])
        assert await end_abandoned_transactions(database, timeout_s=0) == []
    await database.fetch("delete from replicas where seen_at > now()", [])
    assert await end_abandoned_transactions(database, timeout_s=0) == [name[:63]]
    connection.terminate()


async def test_the_locks_of_a_replica_that_stops_in_a_statement_are_freed_and_nobody_elses(database, database_url):
    """After `prepare`, the server waits for the rest of the statement, and its idle timeout does not run."""
    pipeline = await rows.add_pipeline(database, {}, {})
    connections = []
    for name, id_ in zip(("fanpost notifier", "psql"), pipeline.subscribers, strict=True):
        settings = {"application_name": name, "idle_in_transaction_session_timeout": "1min"}
        connections.append(connection := await asyncpg.connect(database_url, server_settings=settings))
        await connection.execute(f"begin; select from subscribers where id = '{id_}' for update")
        await connection.prepare("select 1")
    assert await end_abandoned_transactions(database, timeout_s=60) == []
    assert await end_abandoned_transactions(database, timeout_s=0) == ["fanpost notifier"]
    await database.fetch("select from subscribers where id = $1 for update", [next(iter(pipeline.subscribers))])
    assert await connections[1].fetchval("select 1") == 1
    await connections[1].close()
