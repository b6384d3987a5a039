import asyncio

import asyncpg
import pytest

import sql
from shared.bulk.slices import do_slice, find_slice
from shared.ids import new_id
from shared.settings import SetupError
from shared.store.bulk.operations import lock_next_operation
from shared.store.database import Database
from shared.store.schema.migrations import apply_migrations
from tests.harness.background import begin, run
from tests.harness.services import migrate, query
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


@pytest.mark.parametrize("status", ["failed", "completed"])
def test_a_replay_that_was_stored_goes_on_as_an_operation_and_health_is_counted(databases, status):
    race(url := databases.empty(), sql.migrations()[:6])
    pipeline_id, subscriber_id, *job_ids = (new_id() for _ in range(8))
    error = "HTTP 404" if status == "failed" else None
    for statement, *arguments in [
        (
            "insert into pipelines (id, name, token, settings, takes_alerts) values ($1, 'a', 'a', $2, false)",
            pipeline_id,
            '{"name": "a"}',
        ),
        (
            """insert into subscribers (
                id, when_since_id, pipeline_id, settings, secret, display_url, paused, ordered, has_when, reads_body,
                schedule_s, disabled
            ) values ($1, $1, $2, '{}', '', '', false, false, false, false, 1, false)""",
            subscriber_id,
            pipeline_id,
        ),
        ("insert into jobs (id, pipeline_id, size_bytes) select unnest($1::uuid[]), $2, 2", job_ids, pipeline_id),
        ("insert into attempts select id, $1, now(), 1, 1, null, 'http://a.test/', $2 from jobs", subscriber_id, error),
        (
            "insert into undelivered select job_id, subscriber_id, $1, 'failed' from attempts where error <> ''",
            pipeline_id,
        ),
        ("insert into replays values ($1, $1, $2, null, $3, $4)", pipeline_id, status, job_ids[1], job_ids[-1]),
        ("insert into traffic values (now(), 'within 60000 ms', 1)",),
    ]:
        query(url, statement, *arguments)
    run(migrate(url))

    async def go_on():
        async with Database.admin_pool(url, "test") as database, database.transaction() as session:
            return (await do_slice(session, None, await find_slice(session, None, await lock_next_operation(session))))[
                0
            ]

    assert run(go_on()).status == "completed"
    assert [row[0] for row in query(url, "select job_id::text from open_deliveries order by seq")] == job_ids[2:-1]
    assert tuple(*query(url, "select status, cause from subscriber_statuses")) == (
        "failing" if error else "active",
        error,
    )
    assert query(url, "select measure from traffic")[0][0] == "from 10000 ms"
