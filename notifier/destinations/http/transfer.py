"""One libcurl handle, which makes one request at a time. It is used again, since setting one up is costly."""

from __future__ import annotations

import asyncio
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from itertools import starmap
from math import ceil

import pycurl
from yarl import URL

from notifier.destinations.http.answer import Answer
from notifier.destinations.http.errors import NOT_HTTP, cause_of
from notifier.destinations.http.guard import AddressGuard
from notifier.destinations.http.pools import KEEP_ALIVE_S
from shared.settings import Network

_OPTIONS = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.HTTP09_ALLOWED: 1,  # `Answer` judges what does not begin with a status line.
    pycurl.PROXY: "",  # With a proxy from the environment, the address guard would judge only the proxy.
    pycurl.NOSIGNAL: 1,
    pycurl.MAXAGE_CONN: KEEP_ALIVE_S,
    pycurl.BUFFERSIZE: 2**12,
}
# Each request in flight has an upload buffer of its own. The smaller one is the least that libcurl allows.
_SMALL_BUFFER_BYTES, _LARGE_BUFFER_BYTES = 2**14, 2**16
_NO_ERROR = (pycurl.E_OK, "")
_CONTROL_CHARACTER = re.compile(r"[\0\r\n]")


class Transfer:
    def __init__(self, allowed: Sequence[Network], trusted: ssl.DefaultVerifyPaths, connection_lifetime_s: int) -> None:
        self.answer = Answer()
        self._guard = AddressGuard(allowed)
        self._curl = pycurl.Curl()
        self._has_sent, self._error = False, _NO_ERROR
        self._is_large = False
        self._done: asyncio.Future[pycurl.Curl] | None = None
        options = _OPTIONS | {
            pycurl.CAINFO: trusted.cafile,
            pycurl.CAPATH: trusted.capath,
            pycurl.MAXLIFETIME_CONN: connection_lifetime_s,
            pycurl.UPLOAD_BUFFERSIZE: _SMALL_BUFFER_BYTES,
            pycurl.HEADERFUNCTION: self.answer.add_header,
            pycurl.WRITEFUNCTION: self.answer.add_body,
            pycurl.OPENSOCKETFUNCTION: self._guard.open_socket,
            pycurl.PREREQFUNCTION: self._before_sending,
            pycurl.SOCKOPTFUNCTION: self._guard.finish_socket,
        }
        for option, value in options.items():
            self._curl.setopt(option, value)

    def prepare(self, url: URL, addresses: list[str], headers: Mapping[str, str], data: bytes) -> None:
        """`addresses` is what `Resolver` returns."""
        # A header without a value removes one that libcurl would add. Its own Host would keep a name's final dot.
        lines = [f"host: {url.host_port_subcomponent}".encode(), b"expect:", *starmap(_header_line, headers.items())]
        if "content-type" not in headers:
            lines.append(b"content-type:")
        self.answer.begin_request()
        setopt = self._curl.setopt
        setopt(pycurl.URL, f"{url.scheme}://{url.raw_authority}")
        setopt(pycurl.REQUEST_TARGET, url.raw_path_qs)  # libcurl would normalise a path that is part of the URL.
        setopt(pycurl.RESOLVE, addresses)
        setopt(pycurl.HTTPHEADER, lines)
        setopt(pycurl.POSTFIELDS, data)
        if self._is_large != (len(data) > 2**18):
            self._is_large = not self._is_large
            setopt(pycurl.UPLOAD_BUFFERSIZE, _LARGE_BUFFER_BYTES if self._is_large else _SMALL_BUFFER_BYTES)

    async def perform(self, multi: pycurl.AsyncCurlMulti, deadline: float) -> None:
        """Sends the request, and once more on a new connection if a kept-alive one closes without an answer.

        libcurl would itself try up to five other kept-alive connections, which `_before_sending` prevents.
        """
        self._guard.begin_request()
        for is_retry in (False, True):
            self._has_sent, self._error = False, _NO_ERROR
            self._curl.setopt(pycurl.TIMEOUT_MS, max(1, ceil((deadline - time.perf_counter()) * 1000)))
            self._done = multi.add_handle(self._curl)
            try:
                await self._done
            except pycurl.error as error:
                self._error = int(error.args[0]), str(error.args[-1])
            if not is_retry and self._error[0] != pycurl.E_ABORTED_BY_CALLBACK:
                break
            self._curl.setopt(pycurl.FRESH_CONNECT, not is_retry)
        self._curl.setopt(pycurl.POSTFIELDS, b"")

    def cut_short(self) -> None:
        """AsyncCurlMulti removes a handle whose future is done."""
        if self._done and not self._done.done():
            self._done.set_result(self._curl)

    def cause(self, timeout_s: float) -> str:
        """Returns why the request got no status line."""
        if self.answer.is_not_http:
            return NOT_HTTP
        if self._guard.refusal and not self._guard.opened and self._error[0] == pycurl.E_COULDNT_CONNECT:
            return self._guard.refusal
        return cause_of(*self._error, self._curl.getinfo(pycurl.OS_ERRNO), timeout_s)

    def _before_sending(self, *_: object) -> int:
        if self._has_sent and not self._guard.opened:
            return pycurl.PREREQFUNC_ABORT
        self._has_sent = True
        return pycurl.PREREQFUNC_OK


def _header_line(name: str, value: str) -> bytes:
    """libcurl checks no header, so a line break would begin another. It writes `name;` as one with an empty value."""
    line = f"{name}: {value}" if value.strip(" \t") else f"{name};"
    return line.encode() if line.isprintable() else _CONTROL_CHARACTER.sub(" ", line).encode(errors="replace")
