import asyncio

import asyncpg
import pytest

import sql
from shared.settings import SetupError
from shared.store.database import Database
from shared.store.migrations import apply_migrations, migrate
from tests.harness.background import begin, run
from tests.harness.services import query
from tests.harness.waiting import until

CONCURRENT_INDEX = """-- no-transaction
-- backward-compatible
drop index concurrently if exists later_index;
create index concurrently later_index on jobs (size_bytes);
"""


def race(url, migrations):
    async def apply():
        async with Database.admin_pool(url, "test") as database:
            return await apply_migrations(database, migrations)

    async def together():
        return await asyncio.gather(*(apply() for _ in range(4)))

    return sorted(run(together(), timeout_s=60))


def test_migrations_are_applied_once_however_many_try(databases):
    assert race(databases.empty(), sql.migrations()) == [[], [], [], [each.name for each in sql.migrations()]]


def test_a_later_migration_may_build_an_index_concurrently_and_let_this_release_run(databases):
    url = databases.migrated()
    assert race(url, [*sql.migrations(), sql.Migration("9998_index", CONCURRENT_INDEX)])[-1] == ["9998_index"]
    assert query(url, "select indisvalid from pg_index where indexrelid = 'later_index'::regclass")[0][0]
    assert run(migrate(url)) == []


def test_a_later_migration_that_does_not_say_so_stops_this_release(databases):
    race(url := databases.empty(), [*sql.migrations(), sql.Migration("9999_future", "select")])
    with pytest.raises(SetupError, match=r"later Fanpost \(9999_future\)"):
        run(migrate(url))


def test_a_replica_that_waits_for_the_lock_keeps_no_transaction_open(databases):
    """`create index concurrently` would wait for that transaction, and so for the lock that its own replica holds."""
    url = databases.empty()

    async def take_lock():
        connection = await asyncpg.connect(url)
        await connection.execute(f"begin; {sql.query('try_lock_migrations').text}")
        return connection

    holder, waiting = run(take_lock()), begin(migrate(url))
    between_tries = "select from pg_stat_activity where datname = current_database() and query = 'commit'"
    try:
        until(lambda: query(url, between_tries), 5, "the end of a try's transaction")
        assert not waiting.done()
    finally:
        run(holder.close())
    assert waiting.result(60) == [each.name for each in sql.migrations()]
