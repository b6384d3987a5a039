"""Connections to PostgreSQL, with a deadline on everything."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar

import asyncpg

import sql
from shared.runtime.patience import patiently

T = TypeVar("T")
Row = asyncpg.Record

CONNECT_TIMEOUT_S = 3
BATCH_TIMEOUT_S = 4
"""For a statement on the webhooks' path. It is also how long a connection that has gone silent holds one up."""
SLOWEST_BYTES_PER_S = 2**20

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InternalClientError,
    asyncpg.InterfaceError,
)
# A client that vanishes inside a transaction must not keep its locks.
_SETTINGS = {"idle_in_transaction_session_timeout": "5s", "jit": "off", "TimeZone": "UTC"}
# Statements on the webhooks' path are planned once, perhaps while their tables are empty, and only ever need an index.
BY_INDEX = {"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "enable_bitmapscan": "off"}
# Other statements have optional filters, which only a plan made for their arguments can drop.
BY_ARGUMENTS = {
    "plan_cache_mode": "force_custom_plan",
    "random_page_cost": "1.1",
    "max_parallel_workers_per_gather": "0",
}


class DatabaseUnavailable(Exception):
    """Worth trying again. A write that ends so may or may not have been committed."""


def columns(rows: Sequence[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """Rows turned into one array for each column, as `unnest` takes them."""
    return list(zip(*rows, strict=False)) if rows else [()] * width


class Session:
    """One connection, which runs queries by name."""

    def __init__(self, connection: asyncpg.pool.PoolConnectionProxy[Row]) -> None:
        self.connection = connection

    async def fetch(self, name: str, *arguments: Any) -> list[Row]:
        return await self.connection.fetch(sql.queries()[name], *arguments)

    async def value(self, name: str, *arguments: Any) -> Any:
        return await self.connection.fetchval(sql.queries()[name], *arguments)


async def _keep_state(_: object) -> None:
    """We leave no state on a connection, so asyncpg's reset would be a wasted round trip."""


class Database:
    def __init__(self, url: str, name: str, *, size: int, planning: dict[str, str], timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._pool = asyncpg.create_pool(
            url,
            min_size=0,
            max_size=size,
            reset=_keep_state,
            max_inactive_connection_lifetime=0,
            timeout=CONNECT_TIMEOUT_S,
            server_settings={"application_name": name, **_SETTINGS, **planning},
        )

    @classmethod
    def for_batches(cls, url: str, name: str) -> Self:
        return cls(url, name, size=8, planning=BY_INDEX, timeout_s=BATCH_TIMEOUT_S)

    @classmethod
    def for_queries(cls, url: str, name: str) -> Self:
        return cls(url, name, size=4, planning=BY_ARGUMENTS, timeout_s=10)

    async def __aenter__(self) -> Self:
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def session(self, timeout_s: float | None = None) -> AsyncIterator[Session]:
        try:
            async with asyncio.timeout(timeout_s or self._timeout_s), self._pool.acquire() as connection:
                try:
                    yield Session(connection)
                except (asyncio.CancelledError, *_OUTAGES):
                    # Releasing would wait for the server to roll back or cancel, which a silent one never does.
                    with suppress(asyncpg.InterfaceError):  # The pool has already taken a lost connection back.
                        connection.terminate()
                    raise
        except _OUTAGES as error:
            if isinstance(error, ValueError):  # asyncpg's InterfaceError for an argument that it cannot encode.
                raise
            await self._pool.expire_connections()
            raise DatabaseUnavailable(str(error).partition("\n")[0] or "no answer in time") from error

    @asynccontextmanager
    async def transaction(self, timeout_s: float | None = None, mode: str = "") -> AsyncIterator[Session]:
        async with self.session(timeout_s) as session:
            await session.connection.execute(f"begin {mode}")
            try:
                yield session
            except Exception as error:
                if not isinstance(error, _OUTAGES):
                    await session.connection.execute("rollback")
                raise
            await session.connection.execute("commit")

    async def fetch(self, name: str, *arguments: Any, size_bytes: int = 0) -> list[Row]:
        """`size_bytes` is how much it sends or receives, where that is enough to need more time."""
        async with self.session(self._timeout_s + size_bytes / SLOWEST_BYTES_PER_S) as session:
            return await session.fetch(name, *arguments)

    async def fetch_patiently(self, name: str, *arguments: Any, size_bytes: int = 0) -> list[Row]:
        """Waits out any outage, so the statement must be safe to repeat."""
        return await despite_outages(lambda: self.fetch(name, *arguments, size_bytes=size_bytes))


async def despite_outages(work: Callable[[], Awaitable[T]]) -> T:
    return await patiently(work, DatabaseUnavailable, "PostgreSQL")
