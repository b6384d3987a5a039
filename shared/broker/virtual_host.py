"""Keeps a replica out of a virtual host that another Fanpost or another application uses."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog
from aiormq.abc import AbstractChannel, AbstractConnection
from aiormq.exceptions import ChannelAccessRefused, ChannelClosed, ChannelPreconditionFailed

from shared.broker.channel import BrokerUnavailable, call
from shared.broker.inspection import NO_PERMISSION, compare, has_installation, refusal_of
from shared.broker.topology import CONSUMED_BY, DEAD, EXCHANGES, INSTALLATION, QUEUES, declare, declare_installation

log = structlog.get_logger()

USE_ANOTHER = "give this Fanpost a virtual host of its own in FANPOST_AMQP_URL"
ANOTHER_FANPOST = (
    f"A Fanpost with another database uses this virtual host: {USE_ANOTHER}, or stop the other and restart this one."
)
_TOO_MANY_QUEUES = (
    "The virtual host in FANPOST_AMQP_URL has reached its limit of queues. "
    f"Raise its max-queues: Fanpost needs {len(QUEUES)}, and one for each ingest replica that serves pulls."
)
TAKE_OVER_AFTER_S = 5.0
"""After a restart of the broker, the other Fanpost's consumers have this long to come back."""


def name_clash(names: Sequence[str]) -> str:
    return (
        f"Fanpost needs the name of the {' and the '.join(names[:3])} in this virtual host, "
        f"which something else has declared: {USE_ANOTHER}."
    )


class VirtualHost:
    """One replica's connections share it. Its methods raise BrokerUnavailable, with a line that names the fix."""

    def __init__(self, urls: Sequence[str]) -> None:
        self.urls = urls
        self.is_identified = asyncio.Event()
        self._installation = ""
        self._has_declared = False
        self._has_met_another = False

    def identify(self, installation: str) -> None:
        self._installation = installation
        self.is_identified.set()

    async def declare(self, channel: AbstractChannel) -> None:
        """In a virtual host that no Fanpost has claimed, it checks the common names first.

        If another application has one of them, nothing is then declared in that application's virtual host.
        """
        connection = channel.connection
        if not self._has_declared and not await has_installation(connection):
            await _refuse_foreign(connection, [DEAD, *CONSUMED_BY], is_claimed=False)
        try:
            await call(declare(channel))
        except BrokerUnavailable as error:
            if isinstance(error.__cause__, ChannelClosed):
                await _refuse_foreign(connection, list(QUEUES), is_claimed=True)
            if isinstance(error.__cause__, ChannelAccessRefused):
                raise BrokerUnavailable(NO_PERMISSION) from None
            if isinstance(error.__cause__, ChannelPreconditionFailed) and "queue limit" in str(error):
                raise BrokerUnavailable(_TOO_MANY_QUEUES) from None
            raise
        self._has_declared = True

    async def claim(self, connection: AbstractConnection) -> None:
        """Takes the virtual host over from a Fanpost that is gone, as when a database was replaced by an empty one.

        A replica that has seen the other at work never does, or it would lock that one out during its next restart.
        Nor does it claim a wiped broker, which it might reach first.
        """
        if self._has_met_another and not await has_installation(connection):
            raise BrokerUnavailable(ANOTHER_FANPOST)
        if await self._try_claim(connection):
            return
        await asyncio.sleep(TAKE_OVER_AFTER_S)
        # The consumers are counted first. If the claim fails after that, they were not those of our own replicas.
        has_consumers = (await compare(connection, (), CONSUMED_BY, is_claimed=True)).has_consumers
        if await self._try_claim(connection):
            return
        self._has_met_another |= has_consumers
        if not self._has_met_another:
            await refusal_of(connection, lambda channel: channel.exchange_delete(INSTALLATION))
            if await self._try_claim(connection):
                log.info("took over the virtual host from a Fanpost with another database, which is not running")
                return
        raise BrokerUnavailable(ANOTHER_FANPOST)

    async def _try_claim(self, connection: AbstractConnection) -> bool:
        """A user whose permissions cover only the queues cannot claim anything, and works without the check."""
        refusal = await refusal_of(connection, partial(declare_installation, installation=self._installation))
        return not isinstance(refusal, ChannelPreconditionFailed)


async def _refuse_foreign(connection: AbstractConnection, queues: list[str], *, is_claimed: bool) -> None:
    if foreign := (await compare(connection, EXCHANGES, queues, is_claimed=is_claimed)).foreign:
        raise BrokerUnavailable(name_clash(foreign))
