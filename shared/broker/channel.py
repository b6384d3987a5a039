"""A channel to the broker that is reopened after any failure."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import cycle
from typing import TypeVar

import structlog
from aiormq.abc import AbstractChannel
from yarl import URL

from shared.broker.aiormq_tuning import BatchingConnection
from shared.broker.topology import declare
from shared.concurrency.retrying import Unavailable, retry_while_unavailable
from shared.concurrency.tasks import spawn

T = TypeVar("T")
log = structlog.get_logger()

HEARTBEAT_S = 2  # aiormq closes a connection that has been silent for 3 * (HEARTBEAT_S + 1) seconds.
_CONNECT_TIMEOUT_S = 3
_CALL_TIMEOUT_S = 10


class BrokerUnavailable(Unavailable):
    service = "RabbitMQ"


async def call(operation: Awaitable[T], timeout_s: float = _CALL_TIMEOUT_S) -> T:
    """Awaits an aiormq call, and raises BrokerUnavailable if it fails or times out.

    The call runs in a task of its own, because on a dead connection it may hang or raise CancelledError.
    """

    async def perform() -> T:
        return await operation

    task = spawn(perform(), report=False)
    try:
        if not (await asyncio.wait([task], timeout=timeout_s))[0]:
            raise BrokerUnavailable("no answer in time")
    finally:
        task.cancel()
    if task.cancelled():
        raise BrokerUnavailable("the connection was lost")
    if error := task.exception():
        raise BrokerUnavailable(str(error) or type(error).__name__) from error
    return task.result()


@asynccontextmanager
async def open_channel(url: str, name: str) -> AsyncIterator[AbstractChannel]:
    """Opens a connection with one channel. `name` is what the broker's UI shows for the connection."""
    connection = BatchingConnection(URL(url).update_query(heartbeat=HEARTBEAT_S, name=name))
    try:
        await call(connection.connect(), _CONNECT_TIMEOUT_S)
        yield await call(connection.open_channel())
    finally:
        await asyncio.wait([spawn(connection.close(), report=False)], timeout=0.5)


class ReconnectingChannel:
    """Reconnects to the given nodes in turn, and declares the topology each time.

    aio-pika's robust connections are not used, because they know only one node and do not notice a deleted queue.
    """

    def __init__(self, urls: Sequence[str], name: str) -> None:
        self._urls, self._name = cycle(urls), name
        self._broken = asyncio.Event()
        self.channel: AbstractChannel | None = None
        self.opened = asyncio.Event()

    async def run(self, prepare: Callable[[AbstractChannel], Awaitable[None]] | None = None) -> None:
        while True:
            await retry_while_unavailable(lambda: self._serve(prepare))
            log.warning("connection to RabbitMQ lost", connection=self._name)
            await asyncio.sleep(0.1)

    def reopen(self, channel: AbstractChannel) -> None:
        """Closes the channel and opens another. Does nothing if that channel has already been replaced."""
        if channel is self.channel:
            self.channel = None
            self._broken.set()

    async def _serve(self, prepare: Callable[[AbstractChannel], Awaitable[None]] | None) -> None:
        async with open_channel(next(self._urls), self._name) as channel:
            await call(declare(channel))
            self._broken.clear()
            self.channel = channel
            try:
                channel.closing.add_done_callback(lambda _: self.reopen(channel))
                if prepare:
                    await prepare(channel)
                log.info("connected to RabbitMQ", connection=self._name)
                self.opened.set()
                await self._broken.wait()
            finally:
                self.opened.clear()
                self.channel = None
