"""Connections to PostgreSQL, with a deadline on everything."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import asyncpg

from shared.concurrency.retrying import Unavailable, retry_while_unavailable
from shared.keyring import Keyring
from shared.store.connections.connection import Connection
from shared.store.connections.connector import NO_PREPARED_STATEMENTS, Connector
from shared.store.connections.database_url import read_database_url
from shared.store.connections.pool import Pool

Scope = tuple[str, ...] | None
"""The ids of the pipelines that a caller may see, or None for all. Queries take it as `:scope`."""

_HOT_TIMEOUT_S = 4
"""For a statement on a webhook's path. A connection that has gone silent holds a webhook up for this long."""
_ADMIN_TIMEOUT_S = 10
_HEARTBEAT_TIMEOUT_S = 3
_SLOWEST_BYTES_PER_S = 2**20

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.TargetServerAttributeNotMatched,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
)
_LOST_STATEMENTS = (asyncpg.InvalidSQLStatementNameError, asyncpg.DuplicatePreparedStatementError)
_CONFLICTS = (asyncpg.TransactionRollbackError, asyncpg.LockNotAvailableError)
"""Another transaction was in the way. The work can be tried again, and the connection stays usable."""
_CLIENT_ERRORS = (asyncpg.InterfaceError, asyncpg.InternalClientError)
"""asyncpg raises these for a lost connection, and also for our own mistakes, which must not be retried."""
# idle_in_transaction_session_timeout frees the locks of a client that has vanished inside a transaction.
# client_connection_check_interval ends a statement on the server once its client has given up on it.
_SETTINGS = {
    "client_connection_check_interval": "1s",
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": "5s",
    "jit": "off",
    "timezone": "UTC",
}
# Statements on a webhook's path are planned once, perhaps while their tables are empty, and only ever need an index.
HOT_PLANNING = {"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "enable_bitmapscan": "off"}
# Other statements have optional filters, which only a plan that is made for their arguments can drop.
_ADMIN_PLANNING = {
    "plan_cache_mode": "force_custom_plan",
    "random_page_cost": "1.1",
    "max_parallel_workers_per_gather": "0",
}


class DatabaseUnavailable(Unavailable):
    """A write that ends so may or may not have been committed."""

    service = "PostgreSQL"

    @property
    def is_deadlock(self) -> bool:
        return isinstance(self.__cause__, asyncpg.DeadlockDetectedError)


class Executor(Protocol):
    """What the store's functions run their statements on: one connection, or a pool that lends one for each."""

    @property
    def keyring(self) -> Keyring: ...

    @property
    def scope(self) -> Scope: ...

    async def fetch(self, text: str, arguments: Sequence[Any]) -> list[asyncpg.Record]: ...

    def allowing_for(self, size_bytes: int) -> Executor:
        """Returns an executor whose deadline leaves time to send or receive this much."""


@dataclass(frozen=True, slots=True)
class Session:
    """One connection. Its deadline covers all of its statements together."""

    connection: Connection
    keyring: Keyring
    scope: Scope

    async def fetch(self, text: str, arguments: Sequence[Any]) -> list[asyncpg.Record]:
        return await self.connection.fetch_with_settings(text, arguments)

    def allowing_for(self, size_bytes: int) -> Executor:
        return self

    async def undo(self) -> None:
        """Rolls the transaction back, and leaves an empty one for its owner to end."""
        await self.connection.rollback_and_chain()

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        """If the block meets a locked row for too long, what it did is undone and the transaction can go on."""
        await self.connection.execute("savepoint block")
        try:
            yield
        except asyncpg.LockNotAvailableError:
            await self.connection.execute("rollback to savepoint block")
            raise


@dataclass(frozen=True, slots=True)
class Database:
    """A pool of connections."""

    _pool: Pool
    _timeout_s: float
    keyring: Keyring
    scope: Scope = None
    _retries: bool = False

    @classmethod
    def hot_pool(cls, url: str, name: str, keyring: Keyring | None = None, size: int = 8) -> Self:
        """For the statements on a webhook's path."""
        return cls(_create_pool(url, name, size, HOT_PLANNING, _HOT_TIMEOUT_S), _HOT_TIMEOUT_S, keyring or Keyring())

    @classmethod
    def admin_pool(cls, url: str, name: str, keyring: Keyring | None = None, size: int = 4) -> Self:
        """For the API and the background loops, whose slow statements must not use up the hot pool."""
        return cls(
            _create_pool(url, name, size, _ADMIN_PLANNING, _ADMIN_TIMEOUT_S), _ADMIN_TIMEOUT_S, keyring or Keyring()
        )

    @classmethod
    def heartbeat_pool(cls, url: str, name: str, keyring: Keyring) -> Self:
        """One connection, so that no other work can make a live replica look dead."""
        return cls(_create_pool(url, name, 1, HOT_PLANNING, _HEARTBEAT_TIMEOUT_S), _HEARTBEAT_TIMEOUT_S, keyring)

    async def __aenter__(self) -> Self:
        self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.close()

    def retrying(self) -> Executor:
        """Returns an executor that waits out any outage, for statements that are safe to repeat."""
        return replace(self, _retries=True)

    def narrowed_to(self, scope: Scope) -> Database:
        return replace(self, scope=scope)

    def allowing_for(self, size_bytes: int) -> Database:
        timeout_s = self._timeout_s + size_bytes / _SLOWEST_BYTES_PER_S
        return Database(self._pool, timeout_s, self.keyring, self.scope, self._retries)

    async def fetch(self, text: str, arguments: Sequence[Any]) -> list[asyncpg.Record]:
        async def fetch_once() -> list[asyncpg.Record]:
            async with self.session() as session:
                return await session.fetch(text, arguments)

        return await (retry_while_unavailable(fetch_once) if self._retries else fetch_once())

    @asynccontextmanager
    async def session(self, timeout_s: float | None = None) -> AsyncIterator[Session]:
        connection = None
        try:
            async with asyncio.timeout((timeout_s or self._timeout_s) + self._pool.connector.first_delay_s):
                connection = await self._pool.acquire()
                try:
                    yield Session(connection, self.keyring, self.scope)
                except _CLIENT_ERRORS as error:
                    if connection.is_closed():
                        raise ConnectionResetError(str(error)) from error
                    raise
                except _LOST_STATEMENTS as error:
                    connection.terminate()
                    raise ConnectionError(NO_PREPARED_STATEMENTS) from error
                except (asyncio.CancelledError, *_OUTAGES):
                    # Otherwise its next user would wait for the server to cancel, which a silent one never does.
                    connection.terminate()
                    raise
                finally:
                    self._pool.release(connection)
        except _CONFLICTS as error:
            raise DatabaseUnavailable(str(error).partition("\n")[0]) from error
        except _OUTAGES as error:
            if connection:  # The others are probably broken too. A timeout in acquiring one does not show that.
                self._pool.expire()
            raise DatabaseUnavailable(str(error).partition("\n")[0] or "no answer in time") from error

    def transaction(
        self, timeout_s: float | None = None, *, may_idle: bool = False
    ) -> AbstractAsyncContextManager[Session]:
        """`may_idle` is for one that does slow work between two statements, which may then take until the deadline."""
        return self._transaction("read committed", timeout_s, may_idle)

    def snapshot(
        self, timeout_s: float | None = None, *, may_idle: bool = False
    ) -> AbstractAsyncContextManager[Session]:
        """Returns a read-only transaction, all of whose statements see the database as it was at the first."""
        return self._transaction("repeatable read read only", timeout_s, may_idle)

    @asynccontextmanager
    async def _transaction(self, mode: str, timeout_s: float | None, may_idle: bool) -> AsyncIterator[Session]:
        longest_idle = {"idle_in_transaction_session_timeout": f"{timeout_s or self._timeout_s}s"}
        async with self.session(timeout_s) as session:
            await session.connection.begin(mode, longest_idle if may_idle else None)
            try:
                yield session
            except Exception as error:
                if not isinstance(error, _OUTAGES) and not session.connection.is_closed():
                    await session.connection.execute("rollback")
                raise
            await session.connection.commit()


def pool_sizes(connections: int) -> tuple[int, int]:
    """Returns the sizes of a replica's hot and admin pools. One connection is left for its heartbeat."""
    admin = max(2, (connections - 1) // 3)  # A migration needs two.
    return connections - 1 - admin, admin


def _create_pool(url: str, name: str, size: int, planning: dict[str, str], timeout_s: float) -> Pool:
    """A wait for a lock ends before the client's deadline, so that it is not taken for an outage."""
    parsed = read_database_url(url)
    settings = {"lock_timeout": f"{timeout_s * 800:.0f}ms", **_SETTINGS, **planning}
    return Pool(Connector(parsed, name, settings), size, parsed.keepalive_s)
