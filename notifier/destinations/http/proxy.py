"""The proxy of FANPOST_PROXY_URL. libcurl tunnels HTTPS through it with CONNECT, and hands it plain HTTP to forward."""

from __future__ import annotations

import ssl
from collections.abc import Sequence
from functools import lru_cache

import pycurl
from yarl import URL

from notifier.destinations.resolver import addresses_in
from shared.addresses import literal_address, why_any_blocked
from shared.concurrency.versioned_cache import MOST_ENTRIES
from shared.model.echoes import EchoBlanker
from shared.model.urls import SecretUrl, basic_authorization, request_url
from shared.settings import Network

_SUPPRESS_CONNECT_HEADERS = 265
"""libcurl's number for the option, for which pycurl has no name."""


class Proxy:
    def __init__(self, url: str, allowed: Sequence[Network]) -> None:
        self.url = request_url(url)
        """Without credentials."""
        self.echoes = EchoBlanker(SecretUrl().texts(url))
        self._authorization, self._allowed = basic_authorization(url), tuple(allowed)

    def options(self, system: ssl.DefaultVerifyPaths) -> dict[int, object]:
        return {
            # Without a port, libcurl would take 1080.
            pycurl.PROXY: f"{self.url.scheme}://{self.url.host_subcomponent}:{self.url.port}",
            pycurl.NOPROXY: "",  # Otherwise libcurl reads no_proxy from the environment.
            pycurl.PROXYHEADER: [f"proxy-authorization: {self._authorization}"] if self._authorization else [],
            pycurl.PROXY_CAINFO: system.cafile,
            pycurl.PROXY_CAPATH: system.capath,
            _SUPPRESS_CONNECT_HEADERS: 1,  # Otherwise the proxy's 200 would pass for the subscriber's.
        }

    def why_blocked(self, url: URL, entries: list[str]) -> str | None:
        """`entries` is what `Resolver` returns for the URL."""
        return _why_blocked(url.raw_host or "", tuple(entries), self._allowed)


@lru_cache(MOST_ENTRIES)
def _why_blocked(host: str, entries: tuple[str, ...], allowed: tuple[Network, ...]) -> str | None:
    literal = literal_address(host)
    return why_any_blocked(addresses_in(entries) if literal is None else [literal], allowed)


def absolute_target(url: URL) -> str:
    """A proxy may read an old form of an address, such as 010.0.0.1, otherwise than the guard did."""
    literal = literal_address(url.raw_host or "")
    origin = url if literal is None else url.with_host(str(literal))
    return f"http://{origin.raw_authority}{url.raw_path_qs}"
