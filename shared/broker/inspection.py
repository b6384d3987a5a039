"""Compares the broker's exchanges and queues with those that we declare, without changing any."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from aiormq.abc import AbstractChannel
from aiormq.exceptions import ChannelNotFoundEntity, ChannelPreconditionFailed

from shared.broker.channel import BrokerUnavailable, call, open_channel
from shared.broker.topology import JOBS, QUEUES


class QueueState(NamedTuple):
    messages: int
    consumers: int


@dataclass
class Inspection:
    queues: dict[str, QueueState] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    different: list[str] = field(default_factory=list)


async def inspect(url: str, connection_name: str) -> Inspection:
    found = Inspection()
    async with open_channel(url, connection_name) as first:
        for kind, name in (("exchange", JOBS), *(("queue", name) for name in QUEUES)):
            channel = await call(first.connection.channel())  # A refused declaration closes its channel.
            try:
                await call(_compare(channel, kind, name, found))
            except BrokerUnavailable as error:
                if isinstance(error.__cause__, ChannelNotFoundEntity):
                    found.missing.append(f"{kind} {name}")
                elif isinstance(error.__cause__, ChannelPreconditionFailed):
                    found.different.append(f"{kind} {name}")
                else:
                    raise
    return found


async def _compare(channel: AbstractChannel, kind: str, name: str, found: Inspection) -> None:
    """Checks that the exchange or queue exists, and then that its settings are ours.

    A passive declaration ignores settings, so a normal one follows. It creates nothing, since the name exists.
    """
    if kind == "exchange":
        await channel.exchange_declare(name, passive=True)
        await channel.exchange_declare(name, exchange_type="direct", durable=True)
    else:
        state = await channel.queue_declare(name, passive=True)
        found.queues[name] = QueueState(state.message_count or 0, state.consumer_count or 0)
        await channel.queue_declare(name, durable=True, arguments=QUEUES[name])
