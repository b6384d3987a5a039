"""Publishes with confirms. A failed publish is not retried here, because recovery publishes lost work again."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from itertools import count

import structlog
from aiormq import spec
from aiormq.abc import AbstractChannel

from shared.broker.causes import is_nack
from shared.broker.channel import BrokerUnavailable, call
from shared.broker.messages import OutgoingMessage
from shared.broker.reconnecting import ReconnectingChannel
from shared.broker.topology import DEAD, PULLS, declare_queue
from shared.broker.virtual_host import VirtualHost
from shared.concurrency.tasks import spawn

log = structlog.get_logger()

_MAX_UNCONFIRMED = 500
_CONFIRM_TIMEOUT_S = 3
_RECONNECT_AFTER_S = 20
_NACK_LOG_INTERVAL_S = 30
_REOPEN_INTERVAL_S = 3


class Publisher:
    """Uses its own connection, because during a resource alarm the broker blocks every connection that publishes."""

    def __init__(self, host: VirtualHost, name: str) -> None:
        self.connection = ReconnectingChannel(host, name)
        self._message_ids = count()  # aiormq matches a returned message by its id.
        self._overdue: dict[asyncio.Task[bool], AbstractChannel] = {}
        self._background: set[asyncio.Task[bool]] = set()
        self._quiet_until: dict[str, float] = {}
        self._confirmed_on: dict[str, AbstractChannel] = {}
        """For each queue, the channel on which it last took a message."""
        self._may_reopen_at = 0.0

    @property
    def channel(self) -> AbstractChannel | None:
        """The channel, or None while it is closed or its confirms are overdue, so that messages do not pile up."""
        return None if self.connection.channel in self._overdue.values() else self.connection.channel

    async def publish(self, messages: Sequence[OutgoingMessage]) -> bool:
        """Returns whether the broker confirmed all of the messages before the timeout."""
        for start in range(0, len(messages), _MAX_UNCONFIRMED):
            if not (channel := self.channel):
                return False
            confirming = spawn(self._confirm(channel, messages[start : start + _MAX_UNCONFIRMED]))
            if not (await asyncio.wait([confirming], timeout=_CONFIRM_TIMEOUT_S))[0]:
                log.warning("RabbitMQ is not confirming messages; it may have raised an alarm")
                self._overdue[confirming] = channel
                confirming.add_done_callback(self._overdue.pop)
                return False
            if not confirming.result():
                return False
        return True

    def publish_soon(self, messages: Sequence[OutgoingMessage]) -> None:
        if messages:
            self._background.add(task := spawn(self.publish(messages)))
            task.add_done_callback(self._background.discard)

    async def flush(self) -> None:
        await asyncio.gather(*self._background)

    async def count_ready(self, queue: str) -> int:
        """Returns the number of messages that wait in the queue. Raises BrokerUnavailable."""
        return (await self._state_of(queue)).message_count or 0

    async def count_consumers(self, queue: str) -> int:
        """Raises BrokerUnavailable."""
        return (await self._state_of(queue)).consumer_count or 0

    async def ensure_dead_queue(self) -> None:
        """Declares the `dead` queue again. Raises BrokerUnavailable.

        Nothing consumes from that queue or publishes to it directly, so nothing else would notice its deletion.
        """
        await call(declare_queue(self._open_channel(), DEAD))

    async def _state_of(self, queue: str) -> spec.Queue.DeclareOk:
        return await call(self._open_channel().queue_declare(queue, passive=True))

    def _open_channel(self) -> AbstractChannel:
        if not (channel := self.channel):
            raise BrokerUnavailable("not connected, or blocked by an alarm")
        return channel

    async def _confirm(self, channel: AbstractChannel, messages: Sequence[OutgoingMessage]) -> bool:
        publishes = [
            channel.basic_publish(  # type: ignore[call-arg]  # The abstract class omits `wait`.
                body,
                exchange=exchange,
                routing_key=routing_key,
                properties=spec.Basic.Properties(delivery_mode=2, message_id=str(next(self._message_ids))),
                # Without this, the broker confirms a message that reaches no queue. `pulls` often has none.
                mandatory=exchange != PULLS,
                wait=False,
            )
            for exchange, routing_key, body in messages
        ]
        try:
            confirms = await asyncio.wait_for(asyncio.gather(*publishes, return_exceptions=True), _RECONNECT_AFTER_S)
        except TimeoutError as error:
            confirms = [error]
        if broken := [each for each in confirms if isinstance(each, BaseException) and not is_nack(each)]:
            log.warning("messages were not confirmed", count=len(broken), cause=type(broken[0]).__name__)
            self.connection.reopen(channel)  # This also declares a missing queue again.
            return False
        refusing = set()
        for message, confirm in zip(messages, confirms, strict=True):
            if isinstance(confirm, BaseException):
                refusing.add(message.routing_key)
            else:
                self._confirmed_on[message.routing_key] = channel
        if refusing:
            self._report_full(refusing)
            self._reopen_unless_confirmed(channel, refusing)
        return not refusing

    def _reopen_unless_confirmed(self, channel: AbstractChannel, queues: set[str]) -> None:
        """A channel sends its first message for a quorum queue to the leader that it knew of at that moment.

        If that node is down, RabbitMQ goes on refusing the channel's messages after a new leader has been elected.
        """
        now = time.monotonic()
        if now >= self._may_reopen_at and any(self._confirmed_on.get(queue) is not channel for queue in queues):
            self._may_reopen_at = now + _REOPEN_INTERVAL_S
            self.connection.reopen(channel)

    def _report_full(self, queues: set[str]) -> None:
        now = time.monotonic()
        for queue in sorted(queues):
            if now >= self._quiet_until.get(queue, 0):
                self._quiet_until[queue] = now + _NACK_LOG_INTERVAL_S
                log.warning(
                    "a queue refuses messages",
                    queue=queue or PULLS,
                    cause="It is full, or unavailable. Its work waits in PostgreSQL. "
                    "If a policy limits its length, raise the limit or add replicas.",
                )
