"""Sends one request with libcurl, through the address guard and any proxy, and reads the start of its answer."""

from __future__ import annotations

import asyncio
import ssl
import time
from collections import defaultdict
from ipaddress import ip_network
from socket import AI_ADDRCONFIG
from typing import Self

import pycurl
from yarl import URL

from notifier.destinations import causes
from notifier.destinations.http import errors
from notifier.destinations.http.pools import Pools
from notifier.destinations.http.proxy import Proxy
from notifier.destinations.http.request import Failure, Request, Response
from notifier.destinations.http.tls import TlsConfig, tls_options
from notifier.destinations.http.transfer import Transfer
from notifier.destinations.resolver import Resolver
from shared.concurrency.tasks import spawn
from shared.settings import Settings
from shared.timing import Timing

_MOST_IDLE_TRANSFERS = 1000
_TIDY_INTERVAL_S = 0.25
_REST_OF_ANSWER_S = 1
_EVERY_NETWORK = (ip_network("0.0.0.0/0"), ip_network("::/0"))


class _Handles:
    """libcurl's handles for one TLS configuration.

    Connections and TLS sessions belong to a pool, so none that was made with one configuration can serve another.
    """

    def __init__(self) -> None:
        self.pools = Pools()
        self.idle: list[Transfer] = []


class Sender:
    def __init__(self, settings: Settings, timing: Timing) -> None:
        self.proxy = Proxy(settings.proxy_url, settings.allow_networks) if settings.proxy_url else None
        # With a proxy, every socket leads to the proxy, which may reach address families that this machine lacks.
        self._dialable = _EVERY_NETWORK if self.proxy else settings.allow_networks
        self._resolver = Resolver(timing.address_ttl_s, flags=0 if self.proxy else AI_ADDRCONFIG)
        self._system_store = ssl.get_default_verify_paths()
        self._connection_lifetime_s = timing.connection_lifetime_s
        self._handles = defaultdict[TlsConfig | None, _Handles](_Handles)
        self._running: set[Transfer] = set()

    async def __aenter__(self) -> Self:
        self._tidying = spawn(self._tidy())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._tidying.cancel()
        for handles in list(self._handles.values()):
            await handles.pools.close()
        self._resolver.close()

    async def send(self, request: Request, deadline: float, timeout_s: float) -> Response | Failure:
        """`deadline` is a time of `perf_counter`. `timeout_s` is what a cause calls the time that was allowed."""
        url, tls = request.url, request.tls
        addresses = None if self.proxy else self._resolver.cached(url)
        if addresses is None:
            if isinstance(found := await self._addresses_to_dial(url, deadline, timeout_s), Failure):
                return found
            addresses = found
        handles = self._handles[tls]
        try:
            transfer = handles.idle.pop() if handles.idle else self._new_transfer(tls)
            pool = handles.pools.enter(url.raw_authority)
        except pycurl.error:
            return Failure(errors.NO_RESOURCES)
        self._running.add(transfer)
        try:
            transfer.prepare(request, addresses)
            del request  # Its headers are cheaper to free now than after thousands of other requests have run.
            await transfer.perform(pool.multi, deadline)
        finally:
            self._running.remove(transfer)
            pool.leave(url.raw_authority)
        if len(handles.idle) < _MOST_IDLE_TRANSFERS:
            handles.idle.append(transfer)
        return transfer.outcome(url, tls, timeout_s)

    async def _addresses_to_dial(self, url: URL, deadline: float, timeout_s: float) -> list[str] | Failure:
        found = await self._look_up(url, deadline, timeout_s)
        if not self.proxy or isinstance(found, Failure):
            return found
        if reason := self.proxy.why_blocked(url, found):
            return Failure(causes.blocked(reason))
        found = await self._look_up(self.proxy.url, deadline, timeout_s)
        return Failure(errors.proxy_unreachable(found.cause)) if isinstance(found, Failure) else found

    async def _look_up(self, url: URL, deadline: float, timeout_s: float) -> list[str] | Failure:
        if (addresses := self._resolver.cached(url)) is not None:
            return addresses
        try:
            return await asyncio.wait_for(self._resolver.look_up(url), deadline - time.perf_counter())
        except (OSError, UnicodeError) as error:
            return Failure(causes.timed_out(timeout_s) if isinstance(error, TimeoutError) else causes.LOOKUP_FAILED)

    def _new_transfer(self, tls: TlsConfig | None) -> Transfer:
        options = tls_options(tls, self._system_store) | {pycurl.MAXLIFETIME_CONN: self._connection_lifetime_s}
        if self.proxy:
            options |= self.proxy.options(self._system_store)
        return Transfer(self._dialable, options, has_proxy=bool(self.proxy))

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_INTERVAL_S)
            self._end_stalled_answers()
            for tls, handles in list(self._handles.items()):
                await handles.pools.close_idle()
                if tls and handles.pools.is_empty:
                    del self._handles[tls]

    def _end_stalled_answers(self) -> None:
        """The status line decides an attempt, so the rest of an answer gets only a moment."""
        now = time.monotonic()
        for transfer in (each for each in self._running if each.answer.status and not each.needs_body):
            seen_at = transfer.answer.status_seen_at = transfer.answer.status_seen_at or now
            if now - seen_at > _REST_OF_ANSWER_S - _TIDY_INTERVAL_S / 2:
                transfer.cut_short()
