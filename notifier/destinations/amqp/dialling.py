"""Opens the socket to a subscriber's broker. The address guard judges the very addresses that are dialled."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import Sequence
from typing import Any

import aiohappyeyeballs
from aiormq.connection import TransportFactory
from yarl import URL

from notifier.destinations.amqp.errors import NotPublished
from notifier.destinations.amqp.tls import tls_context
from notifier.destinations.causes import LOOKUP_FAILED, blocked, could_not_connect
from notifier.destinations.resolver import Resolver, addresses_in
from shared.addresses import Address, literal_address, why_blocked
from shared.broker.aiormq_tuning import BufferingWriter
from shared.model.credentials import Tls
from shared.settings import Network

_NEXT_ADDRESS_AFTER_S = 0.25


class GuardedTransportFactory(TransportFactory):
    """Serves one connection."""

    def __init__(self, resolver: Resolver, allowed: Sequence[Network], tls: Tls | None) -> None:
        self._resolver, self._allowed, self._tls = resolver, allowed, tls
        self._transport: asyncio.WriteTransport | None = None

    async def create(self, url: URL, **_: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        context = await self._context() if url.scheme == "amqps" else None
        name = (url.raw_host or "").removesuffix(".") if context else None
        connected = await _connect(await self._permitted_addresses(url), url.port or 0)
        try:
            reader, writer = await asyncio.open_connection(sock=connected, ssl=context, server_hostname=name)
        except ConnectionError:
            raise NotPublished("TLS failed: the handshake did not succeed") from None
        self._transport = writer.transport
        return reader, BufferingWriter(reader, writer)

    def abort(self) -> None:
        """Closes the socket at once. An orderly close waits until the broker has read what was written."""
        if self._transport:
            self._transport.abort()

    async def _context(self) -> ssl.SSLContext:
        try:
            return await asyncio.to_thread(tls_context, self._tls)
        except (OSError, TypeError, ValueError):
            raise NotPublished("TLS failed: the certificate, key or authority could not be loaded") from None

    async def _permitted_addresses(self, url: URL) -> list[Address]:
        addresses = await self._addresses(url)
        reasons = {address: why_blocked(address, self._allowed) for address in addresses}
        if permitted := [address for address, reason in reasons.items() if not reason]:
            return permitted
        raise NotPublished(blocked(reasons[addresses[0]] or ""))

    async def _addresses(self, url: URL) -> list[Address]:
        if literal := literal_address(url.raw_host or ""):
            return [literal]
        try:
            return addresses_in(await self._resolver.look_up(url))
        except (OSError, UnicodeError):
            raise NotPublished(LOOKUP_FAILED) from None


async def _connect(addresses: list[Address], port: int) -> socket.socket:
    families = {4: socket.AF_INET, 6: socket.AF_INET6}
    candidates = [(families[each.version], socket.SOCK_STREAM, 0, "", (str(each), port)) for each in addresses]
    try:
        connected = await aiohappyeyeballs.start_connection(candidates, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S)
    except OSError as error:
        raise NotPublished(could_not_connect(error.errno)) from None
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connected
