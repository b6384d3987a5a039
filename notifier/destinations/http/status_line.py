"""Notes an answer's status line before aiohttp parses the answer.

aiohttp reports no status if it refuses a header, or any other bytes in the same packet, or if the headers never end.
The subscriber has handled the webhook by then, so a failed attempt would send it again.

This is the only file that uses private parts of aiohttp's client. It subclasses `ResponseHandler`, reads its `_parser`
and `_payload`, and sets the connector's `_factory`. The public way, a protocol set on the transport for each request,
costs several times as much. tests/libraries/test_aiohttp_client.py fails if these parts change.
"""

from __future__ import annotations

import asyncio
import re
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler

# A connection is dropped once this much of one answer has been read, since only the body's start is stored.
_MAX_ANSWER_BYTES = 2**17
_MAX_HEADERS = 1000
_HEADERS_TIMEOUT_S = 1
_MAX_VERSION_AND_STATUS_BYTES = 32
_STATUS_LINE = re.compile(rb"[\r\n]*(?i:HTTP)/\d(?:\.\d)?[ \t]+([1-9]\d\d)(?=\D)")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_RETRY_AFTER = re.compile(rb"\nretry-after[ \t]*:([^\r\n]{1,100})\r?\n", re.IGNORECASE)
_ANNOUNCES_BODY = re.compile(rb"\n(?:transfer-encoding|content-length[ \t]*:[ \t0]*[1-9])", re.IGNORECASE)


class RefusedAnswer(NamedTuple):
    """What is known of an answer that aiohttp did not accept."""

    status: int
    retry_after: str | None


class _Protocol(ResponseHandler):
    """Notes each answer's status. A new answer is recognized by its parser, as aiohttp makes one for each request."""

    __slots__ = ("_answer", "_answer_parser", "_in_interim", "_status", "_undecided")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._answer_parser: object = None
        self._status: bytes | None = None
        self._answer = self._undecided = b""
        self._in_interim = False

    def data_received(self, data: bytes) -> None:
        if data and self._parser is not None:  # aiohttp passes b"" to resume, and buffers bytes that precede a parser.
            if self._parser is not self._answer_parser:
                self._answer_parser, self._status, self._answer = self._parser, None, b""
            if not self._answer:
                data = self._find_final_answer(data)
            elif len(self._answer) > _MAX_ANSWER_BYTES or self._answer_has_ended():
                # aiohttp would take bytes that follow an answer for the next request's answer.
                self._drop()
                return
            self._answer += data
            # aiohttp reads no body after these two, so one that comes late would precede the next request's answer.
            if self._status in (b"204", b"304") and _ANNOUNCES_BODY.search(self._answer):
                self.force_close()
        ResponseHandler.data_received(self, data)

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._parser is not self._answer_parser:
            self._status = None
        self._answer_parser = None
        super().connection_lost(exc)

    def close(self) -> None:
        """A plain close waits until the peer has read what is still buffered, which a hung one never does."""
        if self.transport and self.transport.get_write_buffer_size():
            self.transport.abort()
        super().close()

    def refused_answer(self) -> RefusedAnswer | None:
        if self._status is None or self._parser is not self._answer_parser:
            return None
        found = _RETRY_AFTER.search(_END_OF_HEADERS.split(self._answer, 1)[0] + b"\n")
        return RefusedAnswer(int(self._status), found[1].strip().decode("latin-1") if found else None)

    def _find_final_answer(self, data: bytes) -> bytes:
        """Returns the bytes from the final status line on, or none yet.

        Interim (1xx) answers are left out, because aiohttp closes the connection if it refuses one of their headers.
        """
        data, start, self._undecided = self._undecided + data, 0, b""
        while True:
            if self._in_interim:
                if not (end := _END_OF_HEADERS.search(data, start)):
                    self._undecided = data[-2:]
                    return b""
                self._in_interim, start = False, end.end()
            if not (line := _STATUS_LINE.match(data, start)):
                return self._unless_undecided(data[start:].lstrip(b"\r\n"))
            if (status := line[1]) >= b"200" or status == b"101":
                self._status = status
                if data.find(b"\r\n\r\n", start) < 0:
                    asyncio.get_running_loop().call_later(_HEADERS_TIMEOUT_S, self._end_endless_headers, self._parser)
                return data[start:]
            self._in_interim, start = True, line.end()

    def _unless_undecided(self, data: bytes) -> bytes:
        """Buffers bytes that may still become a status line. Returns any others, for aiohttp to refuse."""
        if len(data) < _MAX_VERSION_AND_STATUS_BYTES and b"HTTP/".startswith(data[:5].upper()) and b"\n" not in data:
            self._undecided = data
            return b""
        return data

    def _answer_has_ended(self) -> bool:
        return self._payload is not None and self._payload.is_eof() and bool(_END_OF_HEADERS.search(self._answer))

    def _end_endless_headers(self, parser: object) -> None:
        if self._parser is parser and not _END_OF_HEADERS.search(self._answer):
            self._drop()

    def _drop(self) -> None:
        self.force_close()
        if self.transport:
            self.transport.abort()


_refused: ContextVar[RefusedAnswer | None] = ContextVar("refused", default=None)


class _Response(aiohttp.ClientResponse):
    def close(self) -> None:
        """aiohttp calls this in the request's own task, just before it raises an error in place of the answer."""
        if self.connection and isinstance(protocol := self.connection.protocol, _Protocol):
            _refused.set(protocol.refused_answer())
        super().close()


def status_keeping_session(connector: aiohttp.TCPConnector, **options: Any) -> aiohttp.ClientSession:
    connector._factory = partial(_Protocol, asyncio.get_running_loop())  # type: ignore[assignment]
    return aiohttp.ClientSession(
        connector=connector,
        response_class=_Response,
        max_field_size=_MAX_ANSWER_BYTES,
        max_headers=_MAX_HEADERS,
        **options,
    )


def take_refused_answer() -> RefusedAnswer | None:
    """Returns and forgets the answer that aiohttp refused. Call it in the request's task after every failed request."""
    answer = _refused.get()
    _refused.set(None)
    return answer
