"""Sends one signed POST, and reads the start of its answer."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib.metadata import version
from math import inf
from typing import Self

import aiohttp

from notifier.bodies import OutgoingBody
from notifier.destinations.http.errors import cause_of
from notifier.destinations.http.guard import guarded_socket
from notifier.destinations.http.resolver import ThreadPerLookupResolver
from notifier.destinations.http.status_line import status_keeping_session, take_refused_answer
from notifier.destinations.http.statuses import result_of
from notifier.destinations.http.upload import SlicedPayload
from notifier.policy.attempts import AttemptResult
from notifier.targets import Target
from shared.model.echoes import MAX_RESPONSE_BYTES
from shared.settings import Network
from shared.signatures import signature_header

_RESPONSE_BODY_TIMEOUT_S = 1
# Node, uvicorn and Apache close an idle connection after 5 s, and a POST that meets the close fails.
_KEEP_ALIVE_S = 4
_USER_AGENT = f"Fanpost/{version('fanpost')}"


class HttpDestination:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._resolver = ThreadPerLookupResolver()
        # aiohttp counts the wait for a pooled connection toward the timeout, so only our windows limit the pool.
        connector = aiohttp.TCPConnector(
            limit=0,
            keepalive_timeout=_KEEP_ALIVE_S,
            resolver=self._resolver,
            socket_factory=partial(guarded_socket, allowed),
        )
        self._session = status_keeping_session(
            connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False, read_bufsize=MAX_RESPONSE_BYTES
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()
        await self._resolver.close()

    async def send(self, target: Target, body: OutgoingBody) -> AttemptResult:
        data = body.data
        assert data is not None
        started_at, stopwatch = time.time(), time.perf_counter()
        timestamp, timeout_s = str(int(started_at)), target.settings.timeout_seconds
        headers = {
            "user-agent": _USER_AGENT,
            "accept-encoding": "identity",
            **body.headers,
            **target.headers,
            "webhook-id": body.job_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": signature_header(target.keys_at(started_at), body.job_id, timestamp, data),
        }
        try:
            response = await self._session.post(
                target.url,
                data=SlicedPayload(data),
                headers=headers,
                skip_auto_headers=None if "content-type" in headers else ("Content-Type",),
                timeout=_exact_timeout(timeout_s),
                allow_redirects=False,
            )
        except Exception as error:  # Timeouts and bad host names are not ClientErrors.
            if refused := take_refused_answer():
                return result_of(refused.status, started_at, _ms_since(stopwatch), None, refused.retry_after)
            return AttemptResult("unavailable", started_at, _ms_since(stopwatch), cause_of(error, timeout_s))
        try:
            content = response.content
            has_ended = content.is_eof() and not content.exception()
            start = content.read_nowait(MAX_RESPONSE_BYTES) if has_ended else await _read_start(content)
        finally:
            response.release()  # This closes the connection if the answer has not ended.
        return result_of(response.status, started_at, _ms_since(stopwatch), start, response.headers.get("retry-after"))


@lru_cache(256)
def _exact_timeout(timeout_s: float) -> aiohttp.ClientTimeout:
    """Returns a timeout that is not rounded. By default, aiohttp rounds one of 5 s or more up to a whole second."""
    return aiohttp.ClientTimeout(timeout_s, ceil_threshold=inf)


def _ms_since(stopwatch: float) -> int:
    return round((time.perf_counter() - stopwatch) * 1000)


async def _read_start(content: aiohttp.StreamReader) -> bytes:
    """Reads the start of the body. One that stalls or breaks off is no error, since the status decides the attempt."""
    start = b""
    with suppress(Exception):
        async with asyncio.timeout(_RESPONSE_BODY_TIMEOUT_S):
            while len(start) < MAX_RESPONSE_BYTES and (chunk := await content.read(MAX_RESPONSE_BYTES - len(start))):
                start += chunk
    return start
