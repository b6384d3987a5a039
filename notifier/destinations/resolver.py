"""Looks host names up with the system's resolver, on a thread for each, so that a lookup that hangs delays no other.

libcurl's own lookups share 20 threads, and pycurl cannot raise that number.
"""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_address
from math import inf

from cachetools import FIFOCache
from yarl import URL

from shared.addresses import Address, literal_address
from shared.concurrency.versioned_cache import MOST_ENTRIES

_MOST_THREADS = 1000
"""Threads are started as they are needed."""


class Resolver:
    """Returns addresses as libcurl's RESOLVE option takes them. A URL with a literal address needs none."""

    def __init__(self, ttl_s: float, *, flags: int = socket.AI_ADDRCONFIG) -> None:
        self._ttl_s, self._look_up = ttl_s, partial(_look_up, flags=flags)
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "lookup")
        self._lookups: dict[str, asyncio.Future[str]] = {}
        self._found: FIFOCache[tuple[str | None, int | None], tuple[list[str], float]] = FIFOCache(MOST_ENTRIES)

    def cached(self, url: URL) -> list[str] | None:
        found = self._found.get((url.raw_host, url.port))
        return found[0] if found and time.monotonic() < found[1] else None

    async def look_up(self, url: URL) -> list[str]:
        """Raises OSError or UnicodeError. Requests to one host share a lookup."""
        host = url.raw_host or ""
        if literal_address(host) is not None:
            self._found[host, url.port] = [], inf
            return []
        if not (lookup := self._lookups.get(host)):
            loop = asyncio.get_running_loop()
            lookup = self._lookups[host] = loop.run_in_executor(self._threads, self._look_up, host)
            lookup.add_done_callback(partial(self._forget, host))
        addresses = [f"+{host}:{url.port}:{await asyncio.shield(lookup)}"]  # With the +, libcurl's copy expires.
        self._found[host, url.port] = addresses, time.monotonic() + self._ttl_s
        return addresses

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _forget(self, host: str, lookup: asyncio.Future[str]) -> None:
        del self._lookups[host]
        if not lookup.cancelled():
            lookup.exception()  # Otherwise asyncio would log a failure for which nobody waits any more.


def addresses_in(entries: Iterable[str]) -> list[Address]:
    """Reads the addresses out of what `Resolver` has returned."""
    return [ip_address(each.strip("[]")) for entry in entries for each in entry.split(":", 2)[2].split(",")]


def _look_up(host: str, flags: int) -> str:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    return ",".join(
        f"[{address[0]}]" if family == socket.AF_INET6 else f"{address[0]}" for family, *_, address in found
    )
