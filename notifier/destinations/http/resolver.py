"""Looks host names up with the system's resolver, on a thread for each, so that a lookup that hangs delays no other."""

from __future__ import annotations

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

from aiohttp.abc import AbstractResolver, ResolveResult

_MOST_THREADS = 1000
"""Threads are started as they are needed. aiohttp makes one lookup at a time for each host."""


class ThreadPerLookupResolver(AbstractResolver):
    """The event loop's own lookups share a few threads, which are all started beforehand."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "lookup")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, _look_up, host, port, family)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _look_up(host: str, port: int, wanted: socket.AddressFamily) -> list[ResolveResult]:
    numeric = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    return [
        ResolveResult(
            hostname=host,
            host=socket.getnameinfo(address, numeric)[0],  # This keeps an IPv6 zone.
            port=port,
            family=family,
            proto=protocol,
            flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
        )
        for family, _, protocol, _, address in socket.getaddrinfo(
            host, port, wanted, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG
        )
    ]
