"""A pool of connections.

asyncpg's pool fails a caller whose new connection is refused, even while others are about to come free. Here a caller
takes whichever comes first, so a limit on connections only makes the pool smaller.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import asyncpg
import structlog

from shared.concurrency.tasks import spawn
from shared.store.connections.connection import Connection
from shared.store.connections.connector import Connector

log = structlog.get_logger()

_PAUSE_AFTER_REFUSAL_S = 1
_PING_TIMEOUT_S = 3
_UPKEEP_INTERVAL_S = 0.5
_SPARE_BEHIND_POOLER_S = 1
"""In session mode, each connection takes one of the pooler's few places, for which another replica may be waiting."""


class Pool:
    def __init__(self, connector: Connector, size: int, keepalive_s: float) -> None:
        self.connector, self._size, self._keepalive_s = connector, size, keepalive_s
        self._open: set[Connection] = set()
        self._expired: set[Connection] = set()
        self._idle: dict[Connection, float] = {}
        """With the time since which each is idle, oldest first."""
        self._waiters: dict[asyncio.Future[Connection], bool] = {}
        """With whether a connection is being opened for each, oldest first."""
        self._opening = 0
        self._attempts = 0
        self._pause: asyncio.TimerHandle | None = None
        self._has_warned = False
        self._is_closed = False
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self) -> None:
        self._spawn(self._keep_alive())

    def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        for connection in self._open:
            connection.terminate()

    async def acquire(self) -> Connection:
        while self._idle:
            connection, _ = self._idle.popitem()
            if not connection.is_closed():
                return connection
            self._discard(connection)
        waiter: asyncio.Future[Connection] = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = False
        self._grow()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and not waiter.exception():
                self.release(waiter.result())
            raise
        finally:
            self._waiters.pop(waiter, None)

    def release(self, connection: Connection) -> None:
        if connection.is_closed() or connection.is_in_transaction() or connection in self._expired:
            self._discard(connection)
            self._grow()
        elif waiter := next((each for each in self._waiters if not each.done()), None):
            del self._waiters[waiter]
            waiter.set_result(connection)
        else:
            self._idle[connection] = time.monotonic()

    def expire(self) -> None:
        """Closes the idle connections now, and the others when they come back."""
        while self._idle:
            self._discard(self._idle.popitem()[0])
        self._expired = set(self._open)

    def _discard(self, connection: Connection) -> None:
        connection.terminate()
        self._open.discard(connection)
        self._expired.discard(connection)

    def _grow(self) -> None:
        for waiter, is_served in self._waiters.items():
            count = len(self._open) + self._opening
            if count >= self._size or (count and self._pause) or self._is_closed:
                return
            if not is_served and not waiter.done():
                self._waiters[waiter] = True
                self._opening += 1
                self._spawn(self._open_for(waiter))

    async def _open_for(self, waiter: asyncio.Future[Connection]) -> None:
        """Goes on if the waiter gives up, since the next one may need the connection."""
        self._attempts += 1
        attempt, is_only_one = self._attempts, self._opening == 1
        try:
            connection = await self.connector.connect()
        except Exception as error:
            # PostgreSQL counts connections that are still logging in, so two may both be refused the last place.
            had_rival = not is_only_one or attempt != self._attempts
            if self._open or (had_rival and isinstance(error, asyncpg.TooManyConnectionsError)):
                self._pause_growth(error)
            elif not waiter.done():
                waiter.set_exception(error)
        else:
            self._open.add(connection)
            self.release(connection)
        self._opening -= 1
        if waiter in self._waiters:
            self._waiters[waiter] = False
        self._grow()

    def _pause_growth(self, error: Exception) -> None:
        self._pause = self._pause or asyncio.get_running_loop().call_later(_PAUSE_AFTER_REFUSAL_S, self._resume)
        if not self._has_warned:
            self._has_warned = True
            log.warning("cannot open another connection to PostgreSQL", cause=str(error) or "no answer in time")

    def _resume(self) -> None:
        self._pause = None
        self._grow()

    async def _keep_alive(self) -> None:
        """A NAT or load balancer forgets a connection that stays idle, so such a one is closed or used.

        One always stays open, so that other clients cannot take the server's last place.
        """
        while True:
            now = time.monotonic()
            for connection, since in list(self._idle.items()):
                longest_s = _SPARE_BEHIND_POOLER_S if connection.is_pooled else self._keepalive_s
                if now - since > longest_s and len(self._open) > 1:
                    del self._idle[connection]
                    self._discard(connection)
            is_due = any(now - since > self._keepalive_s for since in self._idle.values())
            if is_due or not (self._open or self._opening):
                with suppress(Exception):  # Whoever needs a connection meets the same error, and reports it.
                    await self._ping()
            await asyncio.sleep(_UPKEEP_INTERVAL_S)

    async def _ping(self) -> None:
        connection = await self.acquire()
        try:
            async with asyncio.timeout(_PING_TIMEOUT_S):
                await connection.execute("select")
        except BaseException:
            connection.terminate()
            raise
        finally:
            self.release(connection)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := spawn(work))
        task.add_done_callback(self._tasks.discard)
