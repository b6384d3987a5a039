"""One connection, on which Fanpost's settings hold whether or not a pooler stands before the server."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import asyncpg

from shared.store.connections.database_url import quoted_name

if TYPE_CHECKING:
    _Base = asyncpg.Connection[asyncpg.Record]
else:
    _Base = asyncpg.Connection


class Connection(_Base):
    """Behind a pooler, each transaction may get another server process, which other applications use in between.

    There every statement runs in a transaction, and the settings are made for that transaction alone.
    """

    schema = ""
    """The one that holds Fanpost's tables."""
    is_pooled = False
    _local_settings = ""

    async def configure(self, schema: str, settings: Mapping[str, str], *, is_pooled: bool) -> None:
        self.schema, self.is_pooled = schema, is_pooled
        settings = {**settings, "search_path": schema}
        if is_pooled:
            self._local_settings = set_statements("local", settings)
        else:
            await self.execute(set_statements("session", settings))

    async def begin(self, mode: str = "read committed", settings: Mapping[str, str] | None = None) -> None:
        """`settings` overrule the connection's, for this transaction."""
        own = set_statements("local", settings) if settings else ""
        await self.execute(f"begin isolation level {mode}; {self._local_settings}{own}")

    async def commit(self) -> None:
        # When asyncpg looks up a type, it turns jit off for the session, and leaves it so if it was off already.
        status = await self.execute("reset jit; commit" if self.is_pooled else "commit")
        if status != "COMMIT":  # After an error, PostgreSQL answers a commit by rolling back, without another error.
            raise asyncpg.InFailedSQLTransactionError("the transaction had failed, and was rolled back")

    async def rollback_and_chain(self) -> None:
        await self.execute(f"rollback and chain; {self._local_settings}")

    async def fetch_with_settings(self, text: str, arguments: Sequence[Any]) -> list[asyncpg.Record]:
        if not self.is_pooled or self.is_in_transaction():
            return await self.fetch(text, *arguments)
        async with self._own_transaction():
            return await self.fetch(text, *arguments)

    @asynccontextmanager
    async def _own_transaction(self) -> AsyncIterator[None]:
        await self.begin()
        try:
            yield
        except Exception:
            if not self.is_closed():
                await self.execute("rollback")
            raise
        await self.commit()


def set_statements(scope: str, settings: Mapping[str, str]) -> str:
    """Unlike `select set_config(…)`, these take no snapshot, which `create index concurrently` would wait for."""
    return "".join(f"set {scope} {quoted_name(name)} = {quoted_text(value)};" for name, value in settings.items())


def quoted_text(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
