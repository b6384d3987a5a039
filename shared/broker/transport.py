"""The client writes each message on its own. Gathering them saves us and the broker a system call for each."""

from __future__ import annotations

import asyncio
from typing import Any

from aiormq.connection import TCPTransportFactory, TLSTransportFactory, TransportFactory
from yarl import URL


class GatheringTransportFactory(TransportFactory):
    async def create(self, url: URL, **kwargs: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        factory = TLSTransportFactory() if url.scheme == "amqps" else TCPTransportFactory()
        reader, writer = await factory.create(url, **kwargs)
        loop, pieces = asyncio.get_running_loop(), list[bytes]()

        def flush() -> None:
            if not writer.is_closing():
                writer.transport.write(b"".join(pieces))
            pieces.clear()

        def write(data: bytes) -> None:
            if not pieces:
                loop.call_soon(flush)
            pieces.append(data)

        writer.write = write  # type: ignore[assignment, method-assign]
        return reader, writer
