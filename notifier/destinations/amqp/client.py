"""Publishes one signed message, and waits until the broker has routed and confirmed it."""

from __future__ import annotations

import asyncio
import time
from typing import Self

from aiormq import spec

from notifier.destinations.amqp.connection import BrokerConnection
from notifier.destinations.amqp.connections import Connections
from notifier.destinations.amqp.dialling import GuardedTransportFactory
from notifier.destinations.amqp.errors import BLOCKED, Failure, failure_of, size_limit
from notifier.destinations.causes import timed_out
from notifier.destinations.resolver import Resolver
from shared.broker.causes import is_nack
from shared.concurrency.clock import Clock
from shared.delivery.bodies import OutgoingBody
from shared.delivery.headers import signed_headers
from shared.delivery.policy.attempts import AttemptResult
from shared.delivery.targets import Target
from shared.settings import Settings
from shared.timing import Timing

_PERSISTENT = 2
_LONGEST_PROPERTY_BYTES = 255
_BYTES_PER_HEADER = 6
_MOST_HEADER_BYTES = 127 * 1024
"""A message's properties must fit one frame, of 128 KiB by default. A larger frame ends the whole connection."""
_TOO_MANY_HEADERS = "The headers are larger than 127 KiB, which a RabbitMQ message cannot hold"


class AmqpDestination:
    def __init__(self, settings: Settings, timing: Timing, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._resolver = Resolver(timing.address_ttl_s)
        self._connections = Connections(self._connect, clock)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.close()
        self._resolver.close()

    async def send(self, target: Target, body: OutgoingBody) -> AttemptResult:
        started_at, stopwatch = self._clock.time(), time.perf_counter()
        assert body.data is not None
        headers = signed_headers(target, body, started_at)
        if (
            sum(len(f"{name}{value}".encode()) + _BYTES_PER_HEADER for name, value in headers.items())
            > _MOST_HEADER_BYTES
        ):
            return AttemptResult("rejected", started_at, 0, _TOO_MANY_HEADERS)
        failure = await self._publish(target, body.data, _properties(body.job_id, headers))
        duration_ms = round((time.perf_counter() - stopwatch) * 1000)
        if failure:
            return AttemptResult(
                failure.kind, started_at, duration_ms, failure.cause, was_answered=failure.was_answered
            )
        return AttemptResult("delivered", started_at, duration_ms, was_answered=True)

    async def _publish(self, target: Target, data: bytes, properties: spec.Basic.Properties) -> Failure | None:
        """A message that is too large closes the channel. The others that this ends are published again."""
        timeout_s = target.settings.timeout_seconds
        deadline = asyncio.get_running_loop().time() + timeout_s
        while True:
            with self._connections.use(target) as connection:
                try:
                    async with asyncio.timeout_at(deadline):
                        error = await connection.publish(data, properties)
                except TimeoutError:
                    if await connection.is_blocked():
                        return Failure(BLOCKED)
                    self._connections.retire(target.id, connection)  # It may be dead without having been closed.
                    return Failure(timed_out(timeout_s))
                # A channel that first met a quorum queue while its leader was down is refused for good.
                if is_nack(error) and not connection.has_published:
                    self._connections.retire(target.id, connection)
            if not error:
                return None
            if (limit := size_limit(error)) is None or len(data) > limit:
                return failure_of(error, was_open=connection.was_open, is_tls=connection.is_tls)

    def _connect(self, target: Target) -> BrokerConnection:
        transport = GuardedTransportFactory(self._resolver, self._settings.allow_networks, target.settings.tls)
        return BrokerConnection(target.settings, f"fanpost subscriber {target.id}", transport, self._settings.amqp_url)


def _properties(job_id: str, headers: dict[str, str]) -> spec.Basic.Properties:
    """RabbitMQ also routes by headers named CC and BCC, in capitals. No header here has a capital in its name."""
    content_type = headers.get("content-type", "")
    return spec.Basic.Properties(
        delivery_mode=_PERSISTENT,
        message_id=job_id,
        content_type=content_type if 0 < len(content_type.encode()) <= _LONGEST_PROPERTY_BYTES else None,
        headers={**headers},
    )
