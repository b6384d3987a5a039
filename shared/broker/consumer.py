"""Hands a queue's messages to a role in batches, and decides what is acked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
import structlog
from aiormq.abc import AbstractChannel, DeliveredMessage

from shared.broker.link import BrokerUnavailable, Link, call
from shared.runtime.batches import Batcher

M = TypeVar("M")
log = structlog.get_logger()


class Consumer(Generic[M]):
    """`handle` waits out outages, and must be safe to repeat. If it raises, the message to blame goes to `dead`."""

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
        self.link = Link(urls, name)
        self._queue, self._handle, self._prefetch = queue, handle, 2 * batch_size
        self._decode = msgspec.json.Decoder(kind).decode
        self._batches: Batcher[DeliveredMessage, None] = Batcher(self._work, size=batch_size)
        self._stopping = False

    async def run(self) -> None:
        await self.link.run(self._subscribe)

    async def stop(self) -> None:
        """Finishes the batch in hand. The broker requeues the rest when the connection closes."""
        self._stopping = True
        await self._batches.flush()

    async def _subscribe(self, channel: AbstractChannel) -> None:
        channel.on_consumer_cancel_callbacks.add(lambda _: self.link.reopen(channel))
        await call(channel.basic_qos(prefetch_count=self._prefetch))
        await call(channel.basic_consume(self._queue, self._receive))

    async def _receive(self, message: DeliveredMessage) -> None:
        self._batches.add(message)

    async def _work(self, batch: list[DeliveredMessage]) -> None:
        # What came on an earlier channel is back in the queue.
        channel = self.link.channel
        batch = [message for message in batch if message.channel is channel]
        if self._stopping or not channel or not batch:
            return
        try:
            await self._handle([self._decode(message.body) for message in batch])
        except Exception:
            if len(batch) > 1:
                raise  # The batcher halves the batch, in order, until the culprit is alone.
            log.exception("message moved to the dead queue", queue=self._queue)
            handled = False
        else:
            handled = True
        with suppress(BrokerUnavailable):
            await call(_answer(channel, batch[-1].delivery_tag or 0, handled=handled))


async def _answer(channel: AbstractChannel, tag: int, *, handled: bool) -> None:
    if handled:
        await channel.basic_ack(tag, multiple=True, wait=False)
    else:
        await channel.basic_reject(tag, requeue=False, wait=False)
