"""One attempt: a signed POST to an allowed address, and what came of it in plain words."""

from __future__ import annotations

import asyncio
import errno
import os
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from http.client import responses
from importlib.metadata import version
from ipaddress import ip_address
from typing import Any, NamedTuple, Self

import aiohttp

from notifier.parcels import Parcel
from notifier.signing import signature_header
from notifier.status_line import status_keeping_session, take_refused_answer
from notifier.targets import Target
from shared.addresses import refusal_of
from shared.settings import Network

MAX_RESPONSE_BYTES = 4096
_RESPONSE_BODY_PATIENCE_S = 1
# Below the 5 s after which Node, uvicorn and Apache close an idle connection: a POST that meets the close fails.
_KEEP_ALIVE_S = 4
_USER_AGENT = f"Fanpost/{version('fanpost')}"


class Answer(NamedTuple):
    started_at: float
    duration_ms: int
    status: int | None
    error: str | None
    """None for a success."""
    body: bytes | None = None
    retry_after: str | None = None

    @property
    def is_trouble(self) -> bool:
        """Whether it suggests that the subscriber cannot take anything now, and not only this delivery."""
        return self.status is None or self.status == 429 or self.status >= 500


class Sender:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._session = status_keeping_session(
            # Lanes do the limiting: waiting for a pooled connection would count toward the timeout.
            aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S, socket_factory=self._guarded_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=MAX_RESPONSE_BYTES,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def _guarded_socket(self, info: Any) -> socket.socket:
        """Sees the very address that is about to be dialled, whether it came from a name or from the URL."""
        family, kind, protocol, _, address = info
        if refusal := refusal_of(ip_address(address[0]), self._allowed):
            raise OSError(refusal)
        return socket.socket(family, kind, protocol)

    async def post(self, target: Target, parcel: Parcel, body: bytes) -> Answer:
        started_at, clock = time.time(), time.perf_counter()
        timestamp = str(int(started_at))
        headers = {
            "user-agent": _USER_AGENT,
            "accept-encoding": "identity",
            **parcel.headers,
            **target.headers,
            "webhook-id": parcel.job_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": signature_header(target.keys_at(started_at), parcel.job_id, timestamp, body),
        }
        try:
            response = await self._session.post(
                target.url,
                data=aiohttp.BytesPayload(body),
                headers=headers,
                skip_auto_headers=None if "content-type" in headers else ("Content-Type",),
                timeout=target.timeout,
                allow_redirects=False,
            )
        except Exception as error:  # Timeouts and bad host names are not ClientErrors.
            if not (refused := take_refused_answer()):
                return Answer(started_at, _since_ms(clock), None, _cause(error, target))
            return Answer(
                started_at, _since_ms(clock), refused.status, _error_of(refused.status), None, refused.retry_after
            )
        try:
            content = response.content
            done = content.is_eof() and not content.exception()
            start = content.read_nowait(MAX_RESPONSE_BYTES) if done else await _read_start(content)
        finally:
            response.release()  # Closes the connection if the answer has not ended.
        cause = _error_of(status := response.status)
        return Answer(started_at, _since_ms(clock), status, cause, start, cause and response.headers.get("retry-after"))


def _error_of(status: int) -> str | None:
    if 200 <= status < 300:
        return None
    note = "; redirects are not followed" if 300 <= status < 400 else ""
    return f"HTTP {status} {responses.get(status, '')}".rstrip() + note


def _since_ms(clock: float) -> int:
    return round((time.perf_counter() - clock) * 1000)


async def _read_start(content: aiohttp.StreamReader) -> bytes:
    """The status has decided the attempt, so a body that stalls or breaks off changes nothing."""
    start = b""
    with suppress(Exception):
        async with asyncio.timeout(_RESPONSE_BODY_PATIENCE_S):
            while len(start) < MAX_RESPONSE_BYTES and (chunk := await content.read(MAX_RESPONSE_BYTES - len(start))):
                start += chunk
    return start


def _cause(error: Exception, target: Target) -> str:
    """In our own words: aiohttp's would quote the URL or the answer."""
    reason = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    match error:
        case TimeoutError():
            return f"Timed out: no answer within {target.timeout.total:g} s"
        case aiohttp.ClientConnectorDNSError() | UnicodeError():
            return "DNS lookup failed: the host name was not found"
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as problem):
            return f"TLS failed: the certificate was refused ({problem.verify_message})"
        case aiohttp.ClientSSLError():
            return "TLS failed: the handshake did not succeed"
        case aiohttp.ClientConnectorError() if "FANPOST_ALLOW_NETWORKS" in str(reason):
            return f"Blocked: {reason}"
        case aiohttp.ClientConnectorError(errno=int(number)) if number in errno.errorcode:
            return f"Could not connect: {os.strerror(number).lower()}"
        case aiohttp.ClientConnectorError():
            return "Could not connect to any of the host's addresses"
        case aiohttp.ClientConnectionError():
            return "The connection was closed before an answer came"
        case aiohttp.ClientResponseError():
            return "The answer was not valid HTTP"
    return f"The request could not be sent ({type(error).__name__})"
