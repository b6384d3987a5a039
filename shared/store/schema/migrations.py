"""Brings the schema up to date."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import asyncpg

import sql
from shared.settings import SetupError
from shared.store import queries
from shared.store.connections.database_url import quoted_name
from shared.store.database import Database, Executor, Session
from shared.store.schema.api_roles import list_revocations, revoke_grants
from shared.store.schema.data_migrations import DATA_MIGRATIONS
from shared.store.schema.live_migration import refuse_beside_older_replicas, transact_between_statements

_OLDEST_POSTGRES = 15
_TIMEOUT_S = 3600
_LOCK_POLL_S = 0.05
_BEFORE_RELATION = re.compile(
    r"^(create (unique )?index concurrently\s.*?\bon\s+|drop index concurrently (if exists )?)",
    re.MULTILINE | re.DOTALL,
)


class Server(NamedTuple):
    major_version: int
    is_durable: bool
    """Whether a commit has reached the disk when it returns."""
    encoding: str
    has_lz4: bool

    def why_unfit(self) -> str | None:
        if self.major_version < _OLDEST_POSTGRES:
            return f"PostgreSQL {self.major_version} is too old: use {_OLDEST_POSTGRES} or later."
        if not self.has_lz4:
            return "This PostgreSQL was built without lz4: point FANPOST_DATABASE_URL at one that was built with it."
        if self.encoding not in ("UTF8", "SQL_ASCII"):
            return (
                f"The database's encoding is {self.encoding}, which cannot hold every webhook: "
                "point FANPOST_DATABASE_URL at one that was created with encoding 'UTF8'."
            )
        return None


async def describe_server(db: Executor) -> Server:
    return await queries.row(db, Server, "describe_server")


class _Applied(NamedTuple):
    name: str
    is_backward_compatible: bool


class SchemaState(NamedTuple):
    missing: list[sql.Migration]
    incompatible: list[str]
    """The migrations of a later release that this one cannot run beside."""


async def get_schema_state(db: Executor, known: Sequence[sql.Migration] | None = None) -> SchemaState:
    known = sql.migrations() if known is None else known
    has_table = await queries.value(db, "has_migrations_table")
    applied = await queries.rows(db, _Applied, "list_applied_migrations") if has_table else []
    applied_names, known_names = {each.name for each in applied}, {each.name for each in known}
    return SchemaState(
        [each for each in known if each.name not in applied_names],
        [each.name for each in applied if each.name not in known_names and not each.is_backward_compatible],
    )


async def apply_migrations(database: Database, known: Sequence[sql.Migration] | None = None) -> list[str]:
    """Returns the names of those that were missing. Any number of processes may call it at once."""
    # An installation that an earlier release made in another encoding still opens, and `fanpost doctor` objects.
    problem = (await describe_server(database)).why_unfit()
    if problem and not await queries.value(database, "has_migrations_table"):
        raise SetupError(problem)
    if not await _missing(database, known) and not await list_revocations(database):
        return []
    async with _locked(database) as schema:
        try:
            await _create_schema(database, schema)
            await queries.execute(database, "create_migrations_table")
            await transact_between_statements(database, _TIMEOUT_S, _extend_migrations_table)
            await refuse_beside_older_replicas(database, missing := await _missing(database, known))
            for migration in missing:
                await _apply(database, migration)
            await revoke_grants(database)
        except (
            asyncpg.InsufficientPrivilegeError,
            asyncpg.InvalidSchemaNameError,
            asyncpg.DuplicateTableError,
        ) as error:
            raise SetupError(
                f"Cannot migrate ({error.args[0]}): the user in FANPOST_DATABASE_URL must own the schema {schema} "
                "or be allowed to create it, and no other application may use it."
            ) from None
    return [each.name for each in missing]


async def _create_schema(db: Executor, name: str) -> None:
    """`create schema if not exists` would need the right to create it even if it exists."""
    if not await queries.value(db, "has_schema", name=name):
        await db.fetch(f"create schema {quoted_name(name)}", [])


async def _extend_migrations_table(session: Session) -> None:
    """It needs the table's exclusive lock even if it adds nothing, so it waits for a backup as a migration does."""
    await queries.execute(session, "extend_migrations_table")


@asynccontextmanager
async def _locked(database: Database) -> AsyncIterator[str]:
    """Yields the schema's name. The lock has its own connection, since some migrations cannot run in a transaction.

    Each try has a transaction of its own. If `create index concurrently` sees a try's snapshot, it waits for that
    whole transaction to end.
    """
    while True:
        async with database.transaction(_TIMEOUT_S, may_idle=True) as session:
            if await _try_lock(session):
                yield session.connection.schema
                return
        await asyncio.sleep(_LOCK_POLL_S)


async def _try_lock(session: Session) -> bool:
    """Holds no snapshot, since `create index concurrently` waits for every older one to end.

    A statement that waited for the lock would hold one. So does a prepared statement that has returned, until the
    next plain statement closes its portal.
    """
    is_locked = bool(await queries.value(session, "try_lock_migrations"))
    await session.connection.execute("select")
    return is_locked


async def _missing(db: Executor, known: Sequence[sql.Migration] | None) -> list[sql.Migration]:
    state = await get_schema_state(db, known)
    if state.incompatible:
        raise SetupError(f"The database was migrated by a later Fanpost ({state.incompatible[-1]}): upgrade this one.")
    return state.missing


def _qualified(statement: str, schema: str) -> str:
    """Names the schema, since behind a pooler no search path holds outside a transaction."""
    qualified, count = _BEFORE_RELATION.subn(lambda start: f"{start[0]}{quoted_name(schema)}.", statement, count=1)
    if not count:
        raise ValueError("A script without a transaction may only create and drop indexes concurrently.")
    return qualified


async def _apply(database: Database, migration: sql.Migration) -> None:
    if not migration.needs_transaction:
        async with database.session(_TIMEOUT_S) as session:
            # PostgreSQL would run several statements that are sent together in one transaction.
            for statement in re.split(r";\s*$", migration.script, flags=re.MULTILINE)[:-1]:
                await session.connection.execute(_qualified(statement, session.connection.schema))

    async def in_transaction(session: Session) -> None:
        compatible = migration.is_backward_compatible
        await queries.execute(session, "record_migration", name=migration.name, is_backward_compatible=compatible)
        if migration.needs_transaction:
            await session.connection.execute(migration.script)
        if migration.name in DATA_MIGRATIONS:
            await DATA_MIGRATIONS[migration.name](session)

    await transact_between_statements(database, _TIMEOUT_S, in_transaction)
