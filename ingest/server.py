"""Serves the application, and refuses in JSON the requests that aiohttp's parser does not let through to it.

The parser stays as strict as it is, because its checks are what stops request smuggling. aiohttp has no hook for
its refusals, so this file overrides three undocumented methods of `RequestHandler`: `data_received`, `log_access`
and `handle_error`. It also reads the parser's messages. No other file uses undocumented parts of aiohttp's server,
and tests/libraries/test_aiohttp_server.py fails if these change.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong

from ingest.errors import RequestError
from ingest.receiving.rejections import Rejections
from shared.model.pipeline import SOURCE_TOKEN

_MAX_URL_BYTES = 8190
_MAX_HEADER_BYTES = 2**15
_MAX_HEADERS = 128
_KEPT_BYTES = 2048
_SOURCE_URL = re.compile(rb"\s*[A-Z]+ (?:https?://[^/ ]*)?/webhooks/(%b)[/? ]" % SOURCE_TOKEN.pattern.encode())
_HEADER = re.compile(r"\n([\w-]+): *([^\r\n]*)")
_REPEATED = re.compile(r"Duplicate '?([A-Za-z-]{1,30})")


class _Connection(web.RequestHandler):
    __slots__ = ("_rejections", "_request_start")

    def __init__(self, server: web.Server, rejections: Rejections) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            # The access log would print source tokens, and aiohttp's decompression takes a cut-off body for whole.
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_line_size=_MAX_URL_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
            max_headers=_MAX_HEADERS,
        )
        self._rejections = rejections
        # A request's first bytes are kept to find its source URL, which the parser's error does not name.
        self._request_start = b""

    def data_received(self, data: bytes) -> None:
        if len(self._request_start) < _KEPT_BYTES:
            self._request_start += data[:_KEPT_BYTES]
        super().data_received(data)

    def log_access(self, *_: object, **__: object) -> None:
        """aiohttp calls this after each answer, so the bytes that come next begin another request."""
        self._request_start = b""

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        refusal = RequestError(400, "malformed_request", _cause(exc))
        if url := _SOURCE_URL.match(self._request_start):
            head = re.split(r"\n\r?\n", self._request_start.decode(errors="replace").lstrip(), maxsplit=1)[0]
            headers = {name.lower(): value for name, value in _HEADER.findall(head.replace("\0", "\ufffd"))}
            self._rejections.note_by_token(url[1].decode(), headers, request.remote, refusal)
        response = refusal.response()
        response.force_close()
        return response


def _cause(error: HttpProcessingError) -> str:
    """Returns the cause in our words, because the parser's message quotes the request, which may hold a token."""
    reason = error.message.partition("\n")[0]
    if isinstance(error, LineTooLong):
        return f"The URL is longer than {_MAX_URL_BYTES} bytes, or a header is longer than {_MAX_HEADER_BYTES}."
    if repeated := _REPEATED.match(reason):
        return f"The {repeated[1]} header was sent more than once."
    if reason.startswith("Too many headers"):
        return f"The request has more than {_MAX_HEADERS} headers."
    if re.search("content-length|transfer-encoding|chunk", reason, re.IGNORECASE):
        return "Content-Length, Transfer-Encoding or a chunk is malformed, or they contradict each other."
    if "'Host'" in reason:
        return "The Host header is missing or malformed."
    return "The request line or a header is not valid HTTP. Look for a stray space, line break or control character."


class _Server(web.Server):
    def __init__(self, application_server: web.Server, rejections: Rejections) -> None:
        super().__init__(application_server.request_handler, request_factory=application_server.request_factory)
        self._rejections = rejections

    def __call__(self) -> web.RequestHandler:
        return _Connection(self, self._rejections)


@asynccontextmanager
async def runner_of(application: web.Application, rejections: Rejections) -> AsyncIterator[web.BaseRunner]:
    application_runner = web.AppRunner(application)
    await application_runner.setup()
    try:
        assert application_runner.server
        yield web.ServerRunner(_Server(application_runner.server, rejections))
    finally:
        await application_runner.cleanup()
