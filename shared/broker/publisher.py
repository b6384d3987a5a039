"""Publishes with confirms. It never waits out an outage: recovery republishes whatever did not get through."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from itertools import count

import structlog
from aiormq import spec
from aiormq.abc import AbstractChannel

from shared.broker.channel import BrokerUnavailable, ReconnectingChannel, call
from shared.broker.messages import Outgoing
from shared.broker.topology import DEAD, declare_queue
from shared.concurrency.tasks import spawn

log = structlog.get_logger()

_AT_A_TIME = 500
_CONFIRM_TIMEOUT_S = 3
_GIVE_UP_S = 20


class Publisher:
    """Has a connection of its own, because an alarm stops the broker reading any connection that publishes."""

    def __init__(self, urls: Sequence[str], name: str) -> None:
        self.link = ReconnectingChannel(urls, name)
        self._message_ids = count()  # The client matches a returned message by its id.
        self._overdue: dict[asyncio.Task[bool], AbstractChannel] = {}
        self._background: set[asyncio.Task[bool]] = set()

    @property
    def channel(self) -> AbstractChannel | None:
        """None while the broker is away or is not confirming, so that nothing piles up in memory."""
        return None if self.link.channel in self._overdue.values() else self.link.channel

    async def publish(self, messages: Sequence[Outgoing]) -> bool:
        """Whether the broker confirmed them all in good time."""
        for start in range(0, len(messages), _AT_A_TIME):
            if not (channel := self.channel):
                return False
            confirming = spawn(self._confirm(channel, messages[start : start + _AT_A_TIME]))
            if not (await asyncio.wait([confirming], timeout=_CONFIRM_TIMEOUT_S))[0]:
                log.warning("RabbitMQ is not confirming messages; it may have raised an alarm")
                self._overdue[confirming] = channel
                confirming.add_done_callback(self._overdue.pop)
                return False
            if not confirming.result():
                return False
        return True

    def publish_soon(self, messages: Sequence[Outgoing]) -> None:
        if messages:
            self._background.add(task := spawn(self.publish(messages)))
            task.add_done_callback(self._background.discard)

    async def flush(self) -> None:
        await asyncio.gather(*self._background)

    async def count_ready(self, queue: str) -> int:
        """How many messages wait in the queue. Raises BrokerUnavailable."""
        return (await call(self._open_channel().queue_declare(queue, passive=True))).message_count or 0

    async def ensure_dead_queue(self) -> None:
        """Any other queue is missed by its consumer or a publisher if it is deleted. Raises BrokerUnavailable."""
        await call(declare_queue(self._open_channel(), DEAD))

    def _open_channel(self) -> AbstractChannel:
        if not (channel := self.channel):
            raise BrokerUnavailable("not connected, or blocked by an alarm")
        return channel

    async def _confirm(self, channel: AbstractChannel, messages: Sequence[Outgoing]) -> bool:
        publishes = [
            channel.basic_publish(  # type: ignore[call-arg]  # The abstract class omits `wait`.
                body,
                exchange=exchange,
                routing_key=routing_key,
                properties=spec.Basic.Properties(delivery_mode=2, message_id=str(next(self._message_ids))),
                mandatory=True,  # An unroutable message would be confirmed all the same.
                wait=False,
            )
            for exchange, routing_key, body in messages
        ]
        try:
            answers = await asyncio.wait_for(asyncio.gather(*publishes, return_exceptions=True), _GIVE_UP_S)
        except TimeoutError as error:
            answers = [error]
        if refused := [answer for answer in answers if isinstance(answer, BaseException)]:
            log.warning("messages were not confirmed", count=len(refused), cause=type(refused[0]).__name__)
            self.link.reopen(channel)
        return not refused
