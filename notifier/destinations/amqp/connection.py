"""One connection to a subscriber's broker, with one channel, which all of that subscriber's attempts share."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from aiormq import spec
from aiormq.abc import AbstractChannel
from yarl import URL

from notifier.destinations.amqp.dialling import GuardedTransportFactory
from notifier.destinations.amqp.errors import BLOCKED, NotPublished
from shared.broker.aiormq_tuning import ExplainingConnection
from shared.broker.channel import BrokerUnavailable
from shared.broker.own_queues import is_same_broker, urls_at_risk
from shared.broker.urls import BrokerUrl
from shared.concurrency.tasks import spawn
from shared.model.credentials import Tls
from shared.model.subscriber import SubscriberSettings

_HEARTBEAT_S = 10
_CLOSE_TIMEOUT_S = 0.5


class BrokerConnection:
    """Begins to connect when it is made, and never reconnects.

    aiormq's calls run in tasks of their own, because on a dead connection they may hang or raise CancelledError.
    """

    def __init__(
        self, settings: SubscriberSettings, name: str, transport: GuardedTransportFactory, own_urls: Sequence[str]
    ) -> None:
        url = BrokerUrl.of(settings.url or "")
        self._exchange, self._routing_key = settings.exchange or "", settings.routing_key or ""
        self.is_tls = url.scheme == "amqps"
        self._transport = transport
        self._connection = ExplainingConnection(_library_url(url, settings.tls, name), transport_factory=transport)
        self._connection.vhost = url.virtual_host
        self._channel: AbstractChannel | None = None
        self.has_published = False
        self._opening = spawn(self._open(urls_at_risk(own_urls, url, self._exchange, self._routing_key)), report=False)
        self._unconfirmed: dict[str | None, asyncio.Task[Any]] = {}

    @property
    def was_open(self) -> bool:
        return self._channel is not None

    @property
    def is_broken(self) -> bool:
        return self._channel.is_closed if self._channel else self._opening.done()

    async def is_blocked(self) -> bool:
        """aiormq shows an alarm only by making `ready` wait."""
        if not self._channel or self._channel.is_closed:
            return False
        try:
            async with asyncio.timeout(0):
                await self._connection.ready()
        except TimeoutError:
            return True
        return False

    async def publish(self, data: bytes, properties: spec.Basic.Properties) -> BaseException | None:
        """Returns None once the message is routed and confirmed, and otherwise the error.

        aiormq matches a returned message by its id, and takes the confirm of a message that it did not match for a
        success. So a publish outlives a caller that is cancelled, and another with the same id waits until it ends.
        """
        if not self._channel and (error := await _error_of(self._opening)):
            return error
        assert self._channel
        id_ = properties.message_id
        while True:
            if await self.is_blocked():  # The message would arrive when the alarm ends, and so would its retry.
                return NotPublished(BLOCKED)
            if not (earlier := self._unconfirmed.get(id_)):
                break
            await asyncio.wait([earlier])
        publishing = self._channel.basic_publish(  # type: ignore[call-arg]  # The abstract class omits `wait`.
            data,
            exchange=self._exchange,
            routing_key=self._routing_key,
            properties=properties,
            mandatory=True,  # Without this, the broker confirms a message that reaches no queue.
            wait=False,
        )
        task = self._unconfirmed[id_] = spawn(publishing, report=False)
        task.add_done_callback(lambda _: self._unconfirmed.pop(id_))
        error = await _error_of(task)
        self.has_published |= not error
        return error

    async def close(self) -> None:
        self._opening.cancel()
        if self._connection.is_opened:
            await asyncio.wait([spawn(self._connection.close(), report=False)], timeout=_CLOSE_TIMEOUT_S)
        self._transport.abort()
        for task in self._unconfirmed.values():
            task.cancel()

    async def _open(self, own_urls: Sequence[str]) -> None:
        await self._connection.connect()
        try:
            if own_urls and await is_same_broker(self._connection, own_urls):
                raise NotPublished("Refused: this exchange or routing key leads into Fanpost's own queues")
        except BrokerUnavailable:
            raise NotPublished(
                "Not published: Fanpost has a queue of this name, and its own broker did not answer for a comparison"
            ) from None
        self._channel = await self._connection.channel(frame_buffer_size=0)


def _library_url(url: BrokerUrl, tls: Tls | None, name: str) -> URL:
    """It is built from parts, because aiormq takes options from a URL's query, among them files to read."""
    mechanism = "external" if tls and tls.certificate and not url.user else "plain"
    return URL.build(
        scheme=url.scheme,
        user=url.user or "guest",
        password=url.password or "guest",
        host=url.host,
        port=url.port,
        query={"heartbeat": _HEARTBEAT_S, "name": name, "auth": mechanism},
    )


async def _error_of(task: asyncio.Task[Any]) -> BaseException | None:
    await asyncio.wait([task])
    return ConnectionAbortedError() if task.cancelled() else task.exception()
