"""Sends pulled deliveries to a developer's handler, and prints each with its answer."""

from __future__ import annotations

import asyncio
import re
import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import aiohttp
import click
from yarl import URL

from fanpost.listening.pulling import Delivery, Outcome
from fanpost.listening.threads import in_thread
from fanpost.terminal import block, one_line
from fanpost.views import requests as request_views
from shared.model.urls import basic_authorization, checked_http_url, display_url, request_url

_ANSWER_BYTES = 4096
_LONGEST_HEADER_BYTES = 100 * 1024  # As in curl. Debug headers and security policies pass aiohttp's 8 KiB.


def handler_url(typed: str) -> str:
    """Completes what people type, such as 8000, :8000/hook or localhost:8000/hook. Raises ValueError."""
    typed = re.sub(r"^:?(?=\d+(?:[/?]|$))", "localhost:", typed.strip())
    if typed.startswith("/"):
        raise ValueError("needs a port or a host, as in localhost:8000/hook")
    return checked_http_url(typed if re.match(r"[^/?]*://", typed) else f"http://{typed}")


class _Answer(NamedTuple):
    status: int | None
    error: str | None
    """For the attempt log, which others read. So it holds nothing of the answer's body."""
    body: bytes = b""


def print_only(delivery: Delivery, *, as_json: bool, is_brief: bool) -> Future[Outcome]:
    """Prints before it reports a success, so that what could not be printed is not acknowledged."""
    if as_json:
        request_views.json_line(_fields(delivery))
    else:
        details = one_line(f"attempt {delivery.attempt}  {delivery.query}".rstrip())
        request_views.request_line(f"Job {delivery.job_id}", details)
        if not is_brief:
            request_views.headers_and_body(delivery.headers.items(), delivery.body)
    printed: Future[Outcome] = Future()
    printed.set_result(Outcome(None))
    return printed


def _fields(delivery: Delivery) -> dict[str, object]:
    headers = {name.lower(): value for name, value in delivery.headers.items()}
    fields = {"jobId": delivery.job_id, "attempt": delivery.attempt, "query": delivery.query, "headers": headers}
    return fields | request_views.body_fields(delivery.body)


@dataclass(frozen=True)
class Forwarder:
    url: str
    timeout_s: float
    as_json: bool
    is_brief: bool

    def __call__(self, delivery: Delivery) -> Future[Outcome]:
        return in_thread(lambda: asyncio.run(self._forward(delivery)))

    async def _forward(self, delivery: Delivery) -> Outcome:
        target, began = request_url(self.url), time.monotonic()
        if delivery.query:
            target = URL(f"{target}{'&' if target.raw_query_string else '?'}{delivery.query}", encoded=True)
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(self.timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            trust_env=False,
            auto_decompress=False,  # An encoding that aiohttp lacks would turn a 200 into an error.
            max_line_size=_LONGEST_HEADER_BYTES,
            max_field_size=_LONGEST_HEADER_BYTES,
        ) as session:
            answer = await self._answer(session, target, delivery)
        duration_ms = round((time.monotonic() - began) * 1000)
        return Outcome(answer.error, partial(self._show, delivery, target, answer, duration_ms))

    async def _answer(self, session: aiohttp.ClientSession, target: URL, delivery: Delivery) -> _Answer:
        headers = delivery.headers
        if login := basic_authorization(self.url):
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = login
        try:
            async with session.post(target, data=delivery.body, headers=headers, allow_redirects=False) as response:
                is_success = 200 <= response.status < 300
                error = None if is_success else f"The handler answered {response.status}."
                return _Answer(response.status, error, await _beginning(response))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return _Answer(None, self._cause(error, target))

    def _cause(self, error: Exception, target: URL) -> str:
        match error:
            case TimeoutError():
                return f"The handler did not answer within {self.timeout_s:g} s."
            case aiohttp.ClientConnectorCertificateError():
                return f"The handler's certificate is not trusted for {target.host}: name its issuer in SSL_CERT_FILE."
            case aiohttp.ClientSSLError():
                return "The TLS handshake with the handler failed. If it speaks plain HTTP, forward to http://."
            case aiohttp.ClientConnectorDNSError():
                return f"The handler's host {target.host} was not found."
            case aiohttp.ClientConnectorError():
                return f"No handler is running at {target.host_port_subcomponent}."
            case aiohttp.ClientError():
                return "The handler closed the connection, or did not answer in HTTP."
        return "The delivery has a header that HTTP cannot carry."

    def _show(self, delivery: Delivery, target: URL, answer: _Answer, duration_ms: int) -> None:
        if self.as_json:
            outcome = {"status": answer.status, "error": answer.error, "durationMs": duration_ms}
            sent = {"method": "POST", "path": target.raw_path_qs, "answer": request_views.body_fields(answer.body)}
            request_views.json_line(outcome | sent | _fields(delivery))
            return
        summary = f"{answer.status} in {duration_ms:,} ms" if answer.status else one_line(answer.error)
        request_views.request_line(
            f"POST {target.raw_path_qs}",
            f"{click.style(summary, fg='red' if answer.error else 'green')}  "
            + one_line(f"job {delivery.job_id}, attempt {delivery.attempt}"),
        )
        if answer.status and not self.is_brief:
            request_views.headers_and_body(delivery.headers.items(), delivery.body)
            if answer.body:
                click.secho("Answer", bold=True)
                block(answer.body.decode(errors="backslashreplace").rstrip("\n") + "\n")

    def __str__(self) -> str:
        return display_url(self.url)


async def _beginning(response: aiohttp.ClientResponse) -> bytes:
    """The status has decided the attempt, so a body that breaks off or stalls is no failure."""
    try:
        return await response.content.readexactly(_ANSWER_BYTES)
    except asyncio.IncompleteReadError as short:
        return short.partial
    except (aiohttp.ClientError, TimeoutError):
        return b""
