"""A subscriber on loopback that prints what it gets."""

from __future__ import annotations

import asyncio
import json
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime

import click
from aiohttp import web

from fanpost.client.signatures import Checker, Verdict
from fanpost.client.terminal import block, coloured, json_text, local_time, note, one_line, say
from shared.runtime.endpoints import listening

_HOST = "127.0.0.1"


@dataclass
class Script:
    """How the listener responds to requests."""

    status: int | None
    failures_left: int
    stall_s: float

    def next_status(self, verdict: Verdict) -> int:
        if self.failures_left:
            self.failures_left -= 1
            return 500
        return self.status or (401 if verdict.signature in ("invalid", "stale") else 200)


async def listen(port: int, checker: Checker, script: Script, *, as_json: bool) -> None:
    output_lost: asyncio.Queue[OSError] = asyncio.Queue()

    async def answer(request: web.BaseRequest) -> web.Response:
        body = await request.content.read()
        verdict = await asyncio.to_thread(checker.check, request.raw_path, request.headers, body)
        status = script.next_status(verdict)
        try:
            (_show_json if as_json else _show)(request, body, verdict, status)
        except OSError as error:
            output_lost.put_nowait(error)
            return web.Response(status=503)  # The request was not printed, so it should be sent again.
        await asyncio.sleep(script.stall_s)
        return web.Response(status=status)

    runner = web.ServerRunner(web.Server(answer, access_log=None, auto_decompress=False), shutdown_timeout=0.1)
    async with listening(runner, _HOST, port, "--port"):
        note(f"Listening on http://{_HOST}:{runner.addresses[0][1]}/ until Ctrl-C.")
        raise await output_lost.get()


def _show(request: web.BaseRequest, body: bytes, verdict: Verdict, status: int) -> None:
    line = click.style(one_line(f"{request.method} {request.raw_path}"), bold=True)
    cause = one_line(f" ({verdict.cause})") if verdict.cause else ""
    at = local_time(datetime.now(UTC).isoformat())
    click.echo(f"{at}  {line}  signature {coloured(verdict.signature)}{cause}, answering {status}")
    for name, value in request.headers.items():
        say(f"  {name}: {value}")
    block(body.decode(errors="backslashreplace") + "\n")


def _show_json(request: web.BaseRequest, body: bytes, verdict: Verdict, status: int) -> None:
    try:
        shown = {"bodyEncoding": "text", "body": body.decode()}
    except UnicodeDecodeError:
        shown = {"bodyEncoding": "base64", "body": b64encode(body).decode()}
    headers = {name.lower(): ", ".join(request.headers.getall(name)) for name in request.headers}
    received = {"at": datetime.now(UTC).isoformat(), "method": request.method, "path": request.raw_path}
    json_text(json.dumps(received | verdict._asdict() | {"status": status, "headers": headers} | shown))
