import asyncio

import asyncpg
import pytest

import sql
from shared.settings import SetupError
from shared.store.database import Database, DatabaseUnavailable
from shared.store.delivering.recovery import end_abandoned_transactions
from tests.harness.background import run
from tests.harness.gateway import QUICK, Gateway
from tests.harness.services import migrate, query
from tests.production.pgbouncer import pgbouncer
from tests.production.postgres_users import as_new_user
from tests.store.test_migrations import CONCURRENT_INDEX, race

RELIED_ON = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "lock_timeout": "3200ms",
    "idle_in_transaction_session_timeout": "5s",
    "client_connection_check_interval": "1s",
    "jit": "off",
    "TimeZone": "UTC",
    "search_path": "fanpost",
    "transaction_isolation": "read committed",
    "application_name": "fanpost test",
    "work_mem": "5MB",
}
SHOW = "select name, current_setting(name) from unnest($1::varchar[]) name"  # asyncpg has to look this type up.


@pytest.fixture
def url(databases):
    """Its defaults are not the ones that Fanpost needs."""
    url = databases.migrated()
    for setting in ("timezone = 'Asia/Tokyo'", "default_transaction_isolation = serializable", "jit = on"):
        query(url, f"alter database {url.rpartition('/')[2]} set {setting}")
    yield url
    databases.drop(url)


async def settings_seen(url):
    async with Database.hot_pool(f"{url}?options=-c%20work_mem%3D5MB", "fanpost test") as database:
        seen = [await database.fetch(SHOW, [list(RELIED_ON)])]
        async with database.transaction() as session:
            seen.append(await session.fetch(SHOW, [list(RELIED_ON)]))
            await session.undo()
            seen.append(await session.fetch(SHOW, [list(RELIED_ON)]))
    return [dict(rows) for rows in seen]


async def test_on_a_direct_connection_the_settings_hold_and_a_statement_is_sent_alone(url):
    assert await settings_seen(url) == [RELIED_ON] * 3
    async with Database.hot_pool(url, "test") as database:
        assert await database.fetch("vacuum alerts", []) == []  # This fails inside a transaction.


@pytest.mark.parametrize(("mode", "prepared"), [("session", 0), ("session", 200), ("transaction", 200)])
def test_the_settings_hold_behind_pgbouncer(url, mode, prepared):
    with pgbouncer(url, pool_mode=mode, max_prepared_statements=prepared) as pooled:
        assert run(settings_seen(pooled)) == [RELIED_ON] * 3


def test_an_application_that_shares_the_server_process_gets_none_of_the_settings(url):
    everything = "select name, setting from pg_settings union select 'pid', pg_backend_pid()::text"
    with pgbouncer(url, pool_mode="transaction", default_pool_size=1) as pooled:
        before = dict(query(pooled, everything))
        assert run(settings_seen(pooled)) == [RELIED_ON] * 3
        assert dict(query(pooled, everything)) == before


def test_a_search_path_that_another_client_left_does_not_hide_the_tables(databases):
    run(migrate(f"{(url := databases.empty())}?search_path=public"))
    with pgbouncer(url, pool_mode="transaction", default_pool_size=1) as pooled:
        query(pooled, "set search_path = ''")  # As pg_dump does.
        assert query(pooled, "select current_schema()")[0][0] is None
        assert run(migrate(pooled)) == []


@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_without_prepared_statements_is_named_as_the_cause(url, round_robin):
    with pgbouncer(url, pool_mode="transaction", max_prepared_statements=0, server_round_robin=round_robin) as pooled:
        for _ in range(3):
            with pytest.raises(SetupError, match=r"FANPOST_DATABASE_URL .* max_prepared_statements"):
                run(migrate(pooled))


def test_migrations_race_and_build_indexes_concurrently_in_transaction_mode(databases):
    url = as_new_user(databases.empty())
    query(url, "create table jobs (size_bytes integer)")
    migrations = [*sql.migrations(), sql.Migration("9998_index", CONCURRENT_INDEX)]
    with pgbouncer(url, pool_mode="transaction", default_pool_size=3) as pooled:
        assert race(pooled, migrations) == [[], [], [], [each.name for each in migrations]]
    assert query(url, "select schemaname from pg_indexes where indexname = 'later_index'") == [("fanpost",)]


async def test_behind_pgbouncer_an_abandoned_transaction_is_ended_and_an_error_keeps_the_connection(url):
    async def abandon(database, is_stuck, is_ended):
        async with database.transaction(30) as session:
            await session.fetch("select from encryption for update", [])
            await session.connection.prepare("select 1")
            is_stuck.set()
            await is_ended.wait()

    with pgbouncer(url, pool_mode="transaction") as pooled:
        async with Database.hot_pool(pooled, "fanpost notifier") as database:
            with pytest.raises(asyncpg.DivisionByZeroError):
                await database.fetch("select 1 / 0", [])
            stuck = asyncio.create_task(abandon(database, is_stuck := asyncio.Event(), is_ended := asyncio.Event()))
            await is_stuck.wait()
            assert await end_abandoned_transactions(database, timeout_s=0) == ["fanpost notifier"]
            await database.fetch("select from encryption for update", [])
            is_ended.set()
            with pytest.raises(DatabaseUnavailable):
                await stuck


@pytest.mark.parametrize(("mode", "pool_size"), [("session", 20), ("transaction", 5)])
def test_a_gateway_installs_itself_and_delivers_through_pgbouncer(services, receiver, tmp_path, mode, pool_size):
    urls, endpoint = (services.new_database(), services.new_virtual_host()), receiver.endpoint(500, 200)
    with (
        pgbouncer(as_new_user(urls[0]), pool_mode=mode, default_pool_size=pool_size) as pooled,
        Gateway(pooled, urls[1], tmp_path, timing=QUICK) as gateway,
    ):
        gateway.database_url = urls[0]
        pipeline = gateway.pipeline(endpoint)
        sent = [gateway.send(pipeline) for _ in range(20)]
        gateway.settled(pipeline)
        assert sorted(endpoint.delivered_ids()) == sent
        assert gateway.errors() == []
    services.drop(*urls)
