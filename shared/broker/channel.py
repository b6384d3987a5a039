"""One channel to the broker, opened again whenever anything goes wrong with it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import cycle
from typing import TypeVar

import aio_pika
import aiormq
import structlog
from aiormq.abc import AbstractChannel
from yarl import URL

from shared.broker.topology import declare
from shared.broker.transport import GatheringTransportFactory
from shared.concurrency.retrying import Unavailable, retry_while_unavailable
from shared.concurrency.tasks import spawn

T = TypeVar("T")
log = structlog.get_logger()

HEARTBEAT_S = 2  # The client gives up on a silent broker after three times one more than this.
_CONNECT_TIMEOUT_S = 3
_CALL_TIMEOUT_S = 10

# By default ten frames may wait to be written, and a batch's publishes then take turns on a lock, one for each
# iteration of the event loop. Prefetch and the publisher's own limit bound the buffer instead.
aiormq.Connection.FRAME_BUFFER_SIZE = 0


class BrokerUnavailable(Unavailable):
    service = "RabbitMQ"


async def call(operation: Awaitable[T], timeout_s: float = _CALL_TIMEOUT_S) -> T:
    """Runs a client call in a task of its own: on a dead connection it may hang, or raise CancelledError."""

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
    """The channel that underlies aio-pika's, whose calls cost a third less."""
    connection = aio_pika.Connection(URL(url).update_query(heartbeat=HEARTBEAT_S, name=name))
    connection.kwargs["transport_factory"] = GatheringTransportFactory()
    try:
        await call(connection.connect(), _CONNECT_TIMEOUT_S)
        assert connection.transport
        yield await call(connection.transport.connection.channel(frame_buffer_size=0))
    finally:
        await asyncio.wait([spawn(connection.close(), report=False)], timeout=0.5)


class ReconnectingChannel:
    """aio-pika's robust connections know one node and notice no deleted queue, so reconnecting is done here."""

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
        """Gives up on this channel, unless that has happened already."""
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
