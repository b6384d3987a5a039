"""Compares the broker's exchanges and queues with those that we declare, without changing any."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from aiormq.abc import AbstractChannel, AbstractConnection
from aiormq.exceptions import ChannelAccessRefused, ChannelClosed, ChannelNotFoundEntity, ChannelPreconditionFailed

from shared.broker.channel import BrokerUnavailable, call, open_channel
from shared.broker.topology import (
    CONSUMED_BY,
    EXCHANGES,
    INSTALLATION,
    QUEUES,
    declare_exchange,
    declare_installation,
    declare_queue,
)

NO_PERMISSION = (
    "No permission: the user in FANPOST_AMQP_URL must configure, write and read everything in its virtual host. "
    "Grant that with `rabbitmqctl set_permissions`."
)


class QueueCounts(NamedTuple):
    messages: int
    consumers: int


@dataclass
class Inspection:
    queues: dict[str, QueueCounts] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)
    """These have one of our names, but we did not declare them."""
    is_of_another_database: bool = False

    @property
    def has_consumers(self) -> bool:
        return any(state.consumers for name, state in self.queues.items() if name in CONSUMED_BY)


async def inspect(url: str, connection_name: str, installation: str | None) -> Inspection:
    """Without an installation, it does not tell whose virtual host this is."""
    async with open_channel(url, connection_name) as channel:
        try:
            is_claimed = await has_installation(channel.connection)
            found = await compare(channel.connection, EXCHANGES, QUEUES, is_claimed=is_claimed)
            if is_claimed and installation is not None:
                refusal = await refusal_of(channel.connection, partial(declare_installation, installation=installation))
                found.is_of_another_database = isinstance(refusal, ChannelPreconditionFailed)
        except BrokerUnavailable as error:
            if not isinstance(error.__cause__, ChannelAccessRefused):
                raise BrokerUnavailable(f"It failed ({error}). Read its log, or correct FANPOST_AMQP_URL.") from None
            raise BrokerUnavailable(NO_PERMISSION) from None
    return found


async def refusal_of(
    connection: AbstractConnection, operation: Callable[[AbstractChannel], Awaitable[object]]
) -> ChannelClosed | None:
    """Runs the operation on a channel of its own, since a refusal closes the channel."""
    if connection.is_closed:  # aiormq's own error is the connection's repr.
        raise BrokerUnavailable("the connection was lost")
    channel = await call(connection.channel())
    try:
        await call(operation(channel))
    except BrokerUnavailable as error:
        if isinstance(error.__cause__, ChannelClosed):
            return error.__cause__
        raise
    await call(channel.close())
    return None


async def has_installation(connection: AbstractConnection) -> bool:
    return not await refusal_of(connection, lambda channel: channel.exchange_declare(INSTALLATION, passive=True))


async def compare(
    connection: AbstractConnection, exchanges: Collection[str], queues: Collection[str], *, is_claimed: bool
) -> Inspection:
    """Exchanges are looked at before queues. A replica that is starting declares them after the queues, so if
    its exchange is found, its queues are found too, and the exchange is not taken for another application's.
    """
    found = Inspection()
    for kind, name in (*(("exchange", name) for name in exchanges), *(("queue", name) for name in queues)):
        refusal = await refusal_of(connection, partial(_compare_one, kind=kind, name=name, found=found))
        if isinstance(refusal, ChannelAccessRefused):
            raise BrokerUnavailable(NO_PERMISSION) from refusal
        if refusal:
            (found.missing if isinstance(refusal, ChannelNotFoundEntity) else found.foreign).append(f"{kind} {name}")
    # One exchange has too few settings to tell whose it is. Without another sign of a Fanpost, it is not ours.
    present = [each for name in exchanges if (each := f"exchange {name}") not in found.missing]
    if not (is_claimed or found.queues or found.foreign or len(present) == len(EXCHANGES)):
        found.foreign = present
    return found


async def _compare_one(channel: AbstractChannel, kind: str, name: str, found: Inspection) -> None:
    """Checks that the exchange or queue exists, and then that its settings are ours.

    A passive declaration ignores settings, so a normal one follows. It creates nothing, since the name exists.
    """
    if kind == "exchange":
        await channel.exchange_declare(name, passive=True)
        await declare_exchange(channel, name)
    else:
        state = await channel.queue_declare(name, passive=True)
        found.queues[name] = QueueCounts(state.message_count or 0, state.consumer_count or 0)
        await declare_queue(channel, name)
