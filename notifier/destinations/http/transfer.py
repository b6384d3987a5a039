"""One libcurl handle, which makes one request at a time. It is used again, since setting one up is costly."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from itertools import starmap
from math import ceil

import pycurl
from msgspec.structs import astuple
from yarl import URL

from notifier.destinations.causes import timed_out
from notifier.destinations.http.answer import Answer
from notifier.destinations.http.errors import NOT_HTTP, about_client_certificate, cause_of, proxy_failed
from notifier.destinations.http.guard import AddressGuard
from notifier.destinations.http.pools import KEEP_ALIVE_S
from notifier.destinations.http.proxy import absolute_target
from notifier.destinations.http.request import Failure, Request, Response
from notifier.destinations.http.tls import TlsConfig
from shared.addresses import why_proxy_refused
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
_LARGE_BODY_BYTES = 2**18
_NO_ERROR = (pycurl.E_OK, "")
_CONTROL_CHARACTER = re.compile(r"[\0\r\n]")


class Transfer:
    def __init__(self, allowed: Sequence[Network], fixed: Mapping[int, object], *, has_proxy: bool) -> None:
        """`fixed` holds the options for TLS and the proxy, which stay for the handle's life."""
        self.answer, self.needs_body = Answer(), False
        self._has_proxy = has_proxy
        self._guard = AddressGuard(allowed)
        self._curl = pycurl.Curl()
        self._has_sent, self._error = False, _NO_ERROR
        self._is_large, self._method, self._origin = False, "POST", ""
        self._done: asyncio.Future[pycurl.Curl] | None = None
        options = {
            **_OPTIONS,
            **fixed,
            pycurl.UPLOAD_BUFFERSIZE: _SMALL_BUFFER_BYTES,
            pycurl.HEADERFUNCTION: self.answer.add_header,
            pycurl.WRITEFUNCTION: self.answer.add_body,
            pycurl.OPENSOCKETFUNCTION: self._guard.open_socket,
            pycurl.PREREQFUNCTION: self._before_sending,
            pycurl.SOCKOPTFUNCTION: self._guard.finish_socket,
        }
        for option, value in options.items():
            self._curl.setopt(option, value)

    def prepare(self, request: Request, addresses: list[str]) -> None:
        """`addresses` is what `Resolver` returns."""
        method, url, headers, data, _, kept_bytes, self.needs_body = astuple(request)
        target = url.raw_path_qs
        if self._has_proxy and url.scheme == "http":
            target = absolute_target(url)
            # The proxy would take this header for its own, and forward it to nobody.
            headers = {name: value for name, value in headers.items() if name != "proxy-authorization"}
        # libcurl's own Host would keep a name's final dot.
        lines = [f"host: {url.host_port_subcomponent}".encode(), *starmap(_header_line, headers.items())]
        # A header without a value removes one that libcurl would add. It adds Expect only to a body over 1 MiB.
        if is_large := len(data) > _LARGE_BODY_BYTES:
            lines.append(b"expect:")
        if "content-type" not in headers:
            lines.append(b"content-type:")
        self.answer.begin_request(kept_bytes)
        setopt = self._curl.setopt
        if (origin := f"{url.scheme}://{url.raw_authority}") != self._origin:
            self._origin = origin
            setopt(pycurl.URL, origin)
        setopt(pycurl.REQUEST_TARGET, target)  # libcurl would normalise a path that is part of the URL.
        setopt(pycurl.RESOLVE, addresses)
        setopt(pycurl.HTTPHEADER, lines)
        setopt(pycurl.POSTFIELDS, data)
        if method != self._method:
            self._method = method
            setopt(pycurl.CUSTOMREQUEST, method)
        if is_large != self._is_large:
            self._is_large = is_large
            setopt(pycurl.UPLOAD_BUFFERSIZE, _LARGE_BUFFER_BYTES if is_large else _SMALL_BUFFER_BYTES)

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

    def outcome(self, url: URL, tls: TlsConfig | None, timeout_s: float) -> Response | Failure:
        answer = self.answer
        if not answer.status:
            return Failure(self._cause(url, tls, timeout_s))
        if answer.status == 407 and self._has_proxy and url.scheme == "http":
            return Failure(why_proxy_refused(407))
        if self.needs_body and self._error[0] == pycurl.E_OPERATION_TIMEDOUT:
            return Failure(timed_out(timeout_s))
        return Response(answer.status, answer.body_start, answer.retry_after)

    def _cause(self, url: URL, tls: TlsConfig | None, timeout_s: float) -> str:
        """Returns why the request got no status line."""
        if self.answer.is_not_http:
            return NOT_HTTP
        if self._guard.refusal and not self._guard.opened and self._error[0] == pycurl.E_COULDNT_CONNECT:
            return self._guard.refusal
        cause = cause_of(*self._error, self._curl.getinfo(pycurl.OS_ERRNO), timeout_s)
        if self._has_proxy and not self._has_sent:
            if not (status := self._curl.getinfo(pycurl.HTTP_CONNECTCODE)):
                return proxy_failed(self._error[0], cause)
            if not 200 <= status < 300:
                return why_proxy_refused(status)
        if url.scheme == "https" and self._guard.opened:
            has_certificate = bool(tls and tls.certificate)
            return about_client_certificate(*self._error, has_certificate=has_certificate) or cause
        return cause

    def _before_sending(self, *_: object) -> int:
        if self._has_sent and not self._guard.opened:
            return pycurl.PREREQFUNC_ABORT
        self._has_sent = True
        return pycurl.PREREQFUNC_OK


def _header_line(name: str, value: str) -> bytes:
    """libcurl checks no header, so a line break would begin another. It writes `name;` as one with an empty value."""
    line = f"{name}: {value}" if value.strip(" \t") else f"{name};"
    return line.encode() if line.isprintable() else _CONTROL_CHARACTER.sub(" ", line).encode(errors="replace")
