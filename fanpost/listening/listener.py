"""A subscriber on loopback that prints what it gets."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from aiohttp import web

from fanpost.listening.signatures import SignatureChecker, Verdict
from fanpost.terminal import coloured, note, one_line
from fanpost.views import requests as request_views
from shared.runtime.endpoints import listening

_HOST = "127.0.0.1"


@dataclass
class Responses:
    """How the listener responds to requests."""

    status: int | None
    failures_left: int
    stall_s: float

    def next_status(self, verdict: Verdict) -> int:
        if self.failures_left:
            self.failures_left -= 1
            return 500
        return self.status or (401 if verdict.signature in ("invalid", "stale") else 200)


async def listen(port: int, checker: SignatureChecker, responses: Responses, *, as_json: bool) -> None:
    output_lost: asyncio.Queue[OSError] = asyncio.Queue()

    async def answer(request: web.BaseRequest) -> web.Response:
        body = await request.content.read()
        verdict = await asyncio.to_thread(checker.check, request.raw_path, request.headers, body)
        status = responses.next_status(verdict)
        try:
            (_show_json if as_json else _show)(request, body, verdict, status)
        except OSError as error:
            output_lost.put_nowait(error)
            return web.Response(status=503)  # The request was not printed, so it should be sent again.
        await asyncio.sleep(responses.stall_s)
        return web.Response(status=status)

    runner = web.ServerRunner(web.Server(answer, access_log=None, auto_decompress=False), shutdown_timeout=0.1)
    async with listening(runner, _HOST, port, "--port"):
        note(f"Listening on http://{_HOST}:{runner.addresses[0][1]}/ until Ctrl-C.")
        raise await output_lost.get()


def _show(request: web.BaseRequest, body: bytes, verdict: Verdict, status: int) -> None:
    cause = one_line(f" ({verdict.cause})") if verdict.cause else ""
    outcome = f"signature {coloured(verdict.signature)}{cause}, answering {status}"
    request_views.request_line(f"{request.method} {request.raw_path}", outcome)
    request_views.headers_and_body(request.headers.items(), body)


def _show_json(request: web.BaseRequest, body: bytes, verdict: Verdict, status: int) -> None:
    headers = {name.lower(): ", ".join(request.headers.getall(name)) for name in request.headers}
    received = {"method": request.method, "path": request.raw_path} | verdict._asdict()
    request_views.json_line(received | {"status": status, "headers": headers} | request_views.body_fields(body))
