"""Opens a channel to Fanpost's own broker, and puts a deadline on each call."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

from aiormq.abc import AbstractChannel
from yarl import URL

from shared.broker.aiormq_tuning import BatchingConnection, UnreadableTlsFile
from shared.broker.causes import NOT_AMQP, refusal_cause, tls_cause
from shared.concurrency.retrying import Unavailable
from shared.concurrency.tasks import spawn

T = TypeVar("T")

_HEARTBEAT_S = 5
"""The lowest that RabbitMQ advises. A silent connection is then given up within 9.5 s."""
_CONNECT_TIMEOUT_S = 3
_CALL_TIMEOUT_S = 10
_TLS_OPTIONS = ("cafile", "capath", "cadata", "certfile", "keyfile")
"""Without amqps://, aiormq ignores these and sends the login in the clear."""


class BrokerUnavailable(Unavailable):
    service = "RabbitMQ"


async def call(operation: Awaitable[T], timeout_s: float = _CALL_TIMEOUT_S) -> T:
    """Awaits an aiormq call, and raises BrokerUnavailable if it fails or times out.

    The call runs in a task of its own, because on a dead connection it may hang or raise CancelledError.
    """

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
    """Opens a connection with one channel. `name` is what the broker's UI shows for the connection."""
    given = URL(url)
    if given.scheme == "amqp" and (ignored := [name for name in _TLS_OPTIONS if name in given.query]):
        raise BrokerUnavailable(f"Options for TLS ({', '.join(ignored)}) need amqps://. Correct FANPOST_AMQP_URL.")
    connection = BatchingConnection(given.update_query(heartbeat=given.query.get("heartbeat", _HEARTBEAT_S), name=name))
    try:
        try:
            await call(connection.connect(), _CONNECT_TIMEOUT_S)
        except BrokerUnavailable as error:
            why = _why_not_connected(error.__cause__ or error, is_tls=given.scheme == "amqps")
            raise BrokerUnavailable(why) from error.__cause__
        yield await call(connection.open_channel())
    finally:
        await asyncio.wait([spawn(connection.close(), report=False)], timeout=0.5)


def _why_not_connected(error: BaseException, *, is_tls: bool) -> str:
    """Returns one line that names the cause, the setting and the fix."""
    if isinstance(error, UnreadableTlsFile):
        return "A file for TLS cannot be loaded. Correct cafile, certfile or keyfile in FANPOST_AMQP_URL."
    if cause := refusal_cause(error):
        return f"{cause}. Correct FANPOST_AMQP_URL, or that broker's set-up."
    if cause := tls_cause(error, is_opening_tls=is_tls):
        return f"{cause}. Check the scheme, host and port in FANPOST_AMQP_URL, and its cafile, certfile and keyfile."
    error = error.__cause__ or error
    if isinstance(error, EOFError | StopAsyncIteration | ConnectionResetError):
        return f"{NOT_AMQP}. Start it, or correct FANPOST_AMQP_URL."
    if isinstance(error, socket.gaierror):
        cause = "its host name was not found"
    else:
        cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else str(error)
    return (
        f"The broker was not reached ({cause or 'the connection was closed'}). Start it, or correct FANPOST_AMQP_URL."
    )
