"""What lets this release run on while a later one migrates the database."""

import re
from functools import partial

import asyncpg
import pytest

import sql
from shared.ids import new_id
from shared.settings import SetupError
from shared.store.database import Database
from shared.store.schema import live_migration
from shared.store.schema.migrations import apply_migrations
from shared.timing import Timing
from tests.harness.background import begin, run
from tests.harness.services import query
from tests.harness.waiting import until
from tests.store.test_named_queries import every_query
from tests.upgrade.later_release import MIGRATION

LAST_UNDECLARED = "0010_any_subscriber"
BREAKS_RUNNING_REPLICAS = re.compile(
    r"""\bdrop\s+(table|column|view|function|sequence|default)\b | \brename\b | \bset\s+not\s+null\b
    | \balter\s+(column\s+)?\w+\s+(set\s+data\s+)?type\b | \badd\s(?![^,;]*\bdefault\b)[^,;]*\bnot\s+null\b""",
    re.IGNORECASE | re.VERBOSE,
)


def problem_of(migration):
    lines = migration.script.splitlines()
    if migration.is_backward_compatible == ("-- needs-stop" in lines):
        return "Give it one of the lines `-- backward-compatible` and `-- needs-stop`, as sql/README.md explains."
    found = migration.is_backward_compatible and BREAKS_RUNNING_REPLICAS.search(re.sub("--.*", "", migration.script))
    return f"`{found[0]}` is not backward-compatible." if found else None


def test_every_new_migration_says_whether_the_release_before_may_run_on():
    problems = {each.name: problem_of(each) for each in sql.migrations() if each.name > LAST_UNDECLARED}
    assert {name: problem for name, problem in problems.items() if problem} == {}


@pytest.mark.parametrize(
    ("script", "passes"),
    [
        ("alter table jobs add a integer;", False),
        ("-- needs-stop\n-- backward-compatible\n", False),
        ("-- needs-stop\nalter table jobs rename a to b;", True),
        ("-- backward-compatible\nalter table jobs rename a to b;", False),
        ("-- backward-compatible\nalter table jobs add a integer not null;", False),
        ("-- backward-compatible\n-- No rename.\nalter table jobs add a integer not null default 0;", True),
    ],
)
def test_a_missing_or_plainly_false_declaration_is_found(script, passes):
    assert (problem_of(sql.Migration("9999", script)) is None) == passes


async def columns_of_queries(url):
    connection = await asyncpg.connect(url)
    try:
        return [(each.name, (await connection.prepare(each.text)).get_attributes()) for each in every_query()]
    finally:
        await connection.close()


async def migrate_to(url, migration):
    async with Database.admin_pool(url, "test") as database:
        return await apply_migrations(database, [*sql.migrations(), migration])


def test_a_new_column_in_every_table_changes_no_query_s_result(databases):
    """PostgreSQL refuses to run a prepared statement whose result has changed."""
    before = run(columns_of_queries(url := databases.migrated()))
    assert run(migrate_to(url, MIGRATION)) == [MIGRATION.name]
    query(url, "select later from open_deliveries")
    assert [name for name, columns in run(columns_of_queries(url)) if (name, columns) not in before] == []


def test_a_migration_that_waits_for_a_long_reader_lets_other_statements_pass(databases):
    url = databases.migrated()
    reader, writer = run(asyncpg.connect(url)), run(asyncpg.connect(url))
    run(reader.execute("begin; select from jobs"))
    migrating = begin(migrate_to(url, sql.Migration("9999_later", "alter table jobs add later integer")))
    try:
        until(lambda: query(url, "select from pg_locks where relation = 'jobs'::regclass and not granted"))
        run(writer.execute("set lock_timeout = '4s'; delete from jobs"))
        assert not migrating.done()
    finally:
        run(reader.close())
        run(writer.close())
    assert migrating.result(60) == ["9999_later"]


def test_a_migration_that_waits_for_a_backup_lets_replicas_read_the_schema_s_state(databases):
    url = databases.migrated()
    backup, starting = run(asyncpg.connect(url)), run(asyncpg.connect(url))
    run(backup.execute("begin; lock table fanpost_migrations in access share mode"))
    migrating = begin(migrate_to(url, sql.Migration("9999_later", "select")))
    try:
        until(
            lambda: query(url, "select from pg_locks where relation = 'fanpost_migrations'::regclass and not granted")
        )
        run(starting.execute("set lock_timeout = '4s'; select from fanpost_migrations"))
    finally:
        run(backup.close())
        run(starting.close())
    assert migrating.result(60) == ["9999_later"]


def test_a_migration_that_needs_a_stop_is_refused_until_the_replicas_have_stopped(databases, monkeypatch):
    monkeypatch.setattr(live_migration, "Timing", partial(Timing, replica_timeout_s=0))
    url, breaking = databases.migrated(), sql.Migration("9999_later", "-- needs-stop\nselect")
    query(
        url, "insert into replicas (id, role, host, pid, seen_at) values ($1, 'ingest', 'a', 1, 'infinity')", new_id()
    )
    with pytest.raises(SetupError, match=r"older Fanpost is running \(ingest\)"):
        run(migrate_to(url, breaking))
    query(url, "update replicas set seen_at = now()")
    assert run(migrate_to(url, breaking)) == ["9999_later"]
