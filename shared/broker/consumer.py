"""Passes a queue's messages to a handler in batches, and acks or rejects them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
import structlog
from aiormq.abc import AbstractChannel, DeliveredMessage

from shared.broker.channel import BrokerUnavailable, ReconnectingChannel, call
from shared.concurrency.batching import Batcher
from shared.concurrency.tasks import spawn

M = TypeVar("M")
log = structlog.get_logger()

_ACK_DELAY_S = 0.1
"""Acks are gathered for this long, because each is a write to the broker's log."""


class Consumer(Generic[M]):
    """Calls `handle` with batches of messages. A message for which it raises goes to the `dead` queue.

    So `handle` must itself retry during an outage. It must also be safe to repeat.
    """

    def __init__(
        self,
        urls: Sequence[str],
        name: str,
        queue: str,
        kind: type[M],
        handle: Callable[[list[M]], Awaitable[None]],
        *,
        batch_size: int,
    ) -> None:
        self.connection = ReconnectingChannel(urls, name)
        self._queue, self._handle, self._batch_size = queue, handle, batch_size
        self._decode = msgspec.json.Decoder(kind).decode
        self._batches: Batcher[DeliveredMessage, None] = Batcher(self._work, size=batch_size)
        self._unacked: list[DeliveredMessage] = []
        self._ack_timer: asyncio.TimerHandle | None = None
        self._stopping = False

    async def run(self) -> None:
        await self.connection.run(self._subscribe)

    async def stop(self) -> None:
        """Finishes the current batch. The broker requeues the other messages when the connection closes."""
        self._stopping = True
        await self._batches.flush()
        await self._ack()

    async def _subscribe(self, channel: AbstractChannel) -> None:
        channel.on_consumer_cancel_callbacks.add(lambda _: self.connection.reopen(channel))
        await call(channel.basic_qos(prefetch_count=3 * self._batch_size))
        await call(channel.basic_consume(self._queue, self._receive))

    async def _receive(self, message: DeliveredMessage) -> None:
        self._batches.add(message)

    async def _work(self, batch: list[DeliveredMessage]) -> None:
        # Messages from a closed channel are skipped, because the broker has requeued them.
        batch = [message for message in batch if message.channel is self.connection.channel]
        if self._stopping or not batch:
            return
        try:
            await self._handle([self._decode(message.body) for message in batch])
        except Exception:
            if len(batch) > 1:
                raise  # The batcher halves the batch, keeping its order, until the bad message is alone.
            log.exception("message moved to the dead queue", queue=self._queue)
            await _reject(batch[0])
            return
        self._unacked += batch
        if len(self._unacked) >= self._batch_size:
            await self._ack()
        elif not self._ack_timer:
            self._ack_timer = asyncio.get_running_loop().call_later(_ACK_DELAY_S, lambda: spawn(self._ack()))

    async def _ack(self) -> None:
        """Acks all handled messages with one ack of the last, which is safe because batches finish in order."""
        if self._ack_timer:
            self._ack_timer.cancel()
        handled, self._unacked, self._ack_timer = self._unacked, [], None
        if handled:
            with suppress(BrokerUnavailable):
                await call(handled[-1].channel.basic_ack(handled[-1].delivery_tag or 0, multiple=True, wait=False))


async def _reject(message: DeliveredMessage) -> None:
    with suppress(BrokerUnavailable):
        await call(message.channel.basic_reject(message.delivery_tag or 0, requeue=False, wait=False))
