import asyncio
import subprocess

import pytest

import sql
from fanpost.local.binaries import postgres_bin
from shared.settings import SetupError
from shared.store.connections.connector import Connector
from shared.store.connections.database_url import read_database_url
from shared.store.database import Database
from shared.store.schema.migrations import Server, apply_migrations
from tests.harness.background import run
from tests.harness.services import migrate, query
from tests.production.postgres_users import as_new_user
from tests.team.dump import USER_TABLES


def schemas_of(url):
    return [name for (name,) in query(url, "select schemaname from pg_tables where tablename = 'payloads' order by 1")]


def test_a_new_installation_shares_a_database_and_is_out_of_reach_of_grants_on_public(databases):
    url = as_new_user(admin := databases.empty())
    anonymous = as_new_user(admin, owns_database=False).split("/")[2].partition(":")[0]
    query(url, f"alter default privileges in schema public grant all on tables to {anonymous}")
    query(url, "create table jobs as select 'theirs' as title")
    assert run(migrate(url))
    assert run(migrate(url)) == []
    readable = f"has_table_privilege('{anonymous}', format('%I.%I', schemaname, tablename), 'select')"
    assert query(url, f"select schemaname, tablename from {USER_TABLES} and {readable}") == [("public", "jobs")]
    assert query(url, "select * from jobs") == [("theirs",)]
    assert schemas_of(url) == ["fanpost"]


@pytest.mark.parametrize("applied", [1, None], ids=["of the first release", "up to date"])
def test_an_installation_in_public_is_taken_out_of_supabases_api(databases, applied):
    async def install():
        async with Database.admin_pool(f"{url}?search_path=public", "test") as database:
            await apply_migrations(database, sql.migrations()[:applied])

    async def start_together():
        await asyncio.gather(*(migrate(url) for _ in range(3)))

    def within_reach():
        rights = "'select, insert, update, delete, truncate'"
        found = query(
            url,
            f"""select distinct relname from pg_class c, unnest(array['anon', 'authenticated']) role
            where relnamespace = 'public'::regnamespace and relkind in ('r', 'v', 'S') and case relkind
                when 'S' then has_sequence_privilege(role, c.oid, 'usage, select, update')
                else has_table_privilege(role, c.oid, {rights})
            end""",
        )
        return {name for (name,) in found}

    url = as_new_user(admin := databases.empty())
    for role in ("anon", "authenticated"):
        query(admin, f"do $$ begin create role {role}; exception when duplicate_object then end $$")
    run(install())
    query(url, "create table replays as select 'theirs' as title" if not applied else "create table theirs ()")
    for kind in ("tables", "sequences"):
        query(url, f"grant all on all {kind} in schema public to anon, authenticated")
        query(url, f"alter default privileges in schema public grant all on {kind} to anon, authenticated")
    assert {"payloads", "failed_jobs", "job_order"} < within_reach()
    run(start_together())
    assert within_reach() == {"theirs" if applied else "replays"}  # Fanpost once had a table of that name.


@pytest.mark.parametrize(
    ("first", "later", "schema"),
    [
        ("?search_path=public", "", "public"),
        ("?search_path=public", "?search_path=absent,public", "public"),
        ("?search_path=Hooks", "?options=-csearch_path%3Dhooks", "hooks"),
        ("?schema=My%20Hooks", "?search_path=%22My%20Hooks%22,public", "My Hooks"),
        ("?schema=public", "", "fanpost"),
    ],
)
def test_an_installation_stays_in_its_schema(databases, first, later, schema):
    url = as_new_user(databases.empty())
    assert run(migrate(url + first))
    assert run(migrate(url + later)) == []
    assert schemas_of(url) == [schema]


def test_a_second_installation_in_public_does_not_take_the_place_of_the_first(databases):
    run(migrate(url := as_new_user(databases.empty())))
    running = Connector(read_database_url(url), "test", {})

    async def schema_of_new_connection():
        await (connection := await running.connect()).close()
        return connection.schema

    assert run(schema_of_new_connection()) == "fanpost"
    assert run(migrate(f"{url}?search_path=public"))
    assert run(schema_of_new_connection()) == "fanpost"
    with pytest.raises(SetupError, match=r"schemas fanpost and public.*FANPOST_DATABASE_URL"):
        run(migrate(url))
    assert run(migrate(f"{url}?options=-csearch_path%3Dfanpost")) == []


def test_a_second_installation_in_the_users_own_schema_does_not_take_the_place_of_the_first(databases):
    url = databases.empty()
    for schema in ("public", "fanpost"):
        assert run(migrate(f"{url}?search_path={schema}"))
    with pytest.raises(SetupError, match="schemas fanpost and public"):
        run(migrate(url))


def test_an_installation_in_public_ignores_that_of_another_user(databases):
    run(migrate(admin := databases.empty()))
    assert run(migrate(f"{(url := as_new_user(admin))}?search_path=public"))
    assert run(migrate(url)) == []


def test_a_user_who_may_not_create_a_schema_is_told_and_needs_only_to_own_one(databases):
    url = as_new_user(admin := databases.empty(), owns_database=False)
    with pytest.raises(SetupError, match="must own the schema fanpost"):
        run(migrate(url))
    query(admin, f"create schema fanpost authorization {query(url, 'select user')[0][0]}")
    assert run(migrate(url))


def test_a_dump_of_the_schema_alone_restores_for_another_user(databases, tmp_path):
    old, new, dump = databases.migrated(), as_new_user(databases.empty()), tmp_path / "fanpost.dump"
    subprocess.run([postgres_bin() / "pg_dump", "-Fc", "--schema=fanpost", f"--file={dump}", old], check=True)
    subprocess.run([postgres_bin() / "pg_restore", "--no-owner", f"--dbname={new}", dump], check=True)
    assert run(migrate(new)) == []


def test_a_dump_restores_into_a_schema_that_was_created_for_the_user(databases, tmp_path):
    new, dump = as_new_user(admin := databases.empty(), owns_database=False), tmp_path / "fanpost.dump"
    query(admin, f"create schema fanpost authorization {query(new, 'select user')[0][0]}")
    subprocess.run([postgres_bin() / "pg_dump", "-Fc", f"--file={dump}", databases.migrated()], check=True)
    restore = [postgres_bin() / "pg_restore", "--no-owner", "--schema=fanpost", f"--dbname={new}", dump]
    subprocess.run(restore, check=True)
    assert run(migrate(new)) == []


def test_every_table_can_be_changed_under_logical_replication(databases):
    query(url := databases.empty(), "create publication everything for all tables")
    run(migrate(url))
    tables = [name for (name,) in query(url, "select tablename from pg_publication_tables")]
    assert {"undelivered", "alerts", "jobs"} < set(tables)
    for table in tables:
        query(url, f"delete from {table} where false")
    query(url, "create table without_key ()")
    with pytest.raises(Exception, match="replica identity"):
        query(url, "delete from without_key where false")


def test_a_database_in_another_encoding_is_refused_before_anything_is_made(databases):
    server, _, name = (url := databases.empty()).rpartition("/")
    query(url, f"create database {name}_latin encoding 'LATIN1' template template0")
    with pytest.raises(SetupError, match=r"encoding is LATIN1.*FANPOST_DATABASE_URL"):
        run(migrate(latin := f"{server}/{name}_latin"))
    assert query(latin, f"select from {USER_TABLES}") == []


def test_a_server_without_lz4_is_named_as_the_cause():
    assert "built without lz4" in Server(17, is_durable=True, encoding="UTF8", has_lz4=False).why_unfit()
