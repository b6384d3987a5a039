"""`fanpost demo`: one webhook masked, fanned out and retried, on a throwaway stack."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import aiohttp
import click
from aiohttp import web
from rich.console import Console

from fanpost.local.ports import LOOPBACK, claim_port
from fanpost.local.signals import run_until_signalled
from fanpost.local.stack import Stack
from shared.enums import OPEN_JOB_STATUSES
from shared.runtime.logs import configure_logs
from shared.settings import SetupError, load_settings

WEBHOOK = {"event": "order.paid", "amount": 4200, "customer": {"id": 77, "card": "4242424242424242"}}
MASKED = WEBHOOK | {"customer": {"id": 77, "card": "***MASKED***"}}
ANSWERS = {"billing": [200], "analytics": [200], "warehouse": [500, 500, 200]}
TIMEOUT_SECONDS = 60

console = Console(highlight=False, soft_wrap=True)


class Subscribers:
    """Responds as ANSWERS says, and shows each request as it arrives."""

    def __init__(self) -> None:
        self.received: dict[str, list[Any]] = {name: [] for name in ANSWERS}
        self.sent_at = time.monotonic()

    async def receive(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await request.json()
        self.received[name].append(body)
        attempt = len(self.received[name])
        status = ANSWERS[name][min(attempt, len(ANSWERS[name])) - 1]
        outcome = "[green]200 delivered[/]" if status == 200 else f"[red]{status}[/] [yellow]will be retried[/]"
        console.print(f"   [dim]+{time.monotonic() - self.sent_at:.2f} s[/]  {name:<10} attempt {attempt}  {outcome}")
        return web.Response(status=status)


def run_demo() -> None:
    # Settings meant for a real deployment must not point the demo at its database.
    for name in [name for name in os.environ if name.upper().startswith("FANPOST_")]:
        del os.environ[name]
    os.environ |= {"FANPOST_ALLOW_NETWORKS": f"{LOOPBACK}/32", "FANPOST_LOG_LEVEL": "error"}
    settings = load_settings(port=claim_port())
    configure_logs(settings, "demo")
    _step(1, "Starting a throwaway PostgreSQL, RabbitMQ, ingest, splitter and notifier")
    with tempfile.TemporaryDirectory(prefix="fanpost-demo-") as directory:
        if not run_until_signalled(Stack(Path(directory), settings, notifiers=1, listed=False), _show):
            raise click.Abort
    console.print("\n[bold green]Done.[/] The stack is gone. [bold]fanpost up[/] starts one that stays.")


async def _show(stack: Stack) -> None:
    subscribers, port = Subscribers(), claim_port()
    app = web.Application()
    app.router.add_post("/{name}", subscribers.receive)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, port).start()
    api = aiohttp.ClientSession(stack.url, headers={"Authorization": f"Bearer {stack.key}"}, raise_for_status=True)
    try:
        async with api, asyncio.timeout(TIMEOUT_SECONDS):
            job = await _send(api, subscribers, f"http://{LOOPBACK}:{port}")
    except (TimeoutError, aiohttp.ClientError) as error:
        raise SetupError(f"The demo failed: {str(error) or 'the job did not finish in time'}.") from None
    finally:
        await runner.cleanup()
    expected = {name: [MASKED] * len(answers) for name, answers in ANSWERS.items()}
    if job["status"] != "completed" or subscribers.received != expected:
        raise SetupError(f"The demo failed: the job is {job['status']}, and subscribers got {subscribers.received}.")
    _step(5, f"The job is completed, with {len(job['deliveries'])} attempts logged. Every subscriber got")
    _show_body(subscribers.received["warehouse"][-1])


async def _send(api: aiohttp.ClientSession, subscribers: Subscribers, subscribers_url: str) -> Any:
    """Returns the job once it has ended."""
    _step(2, "Creating a pipeline that masks [cyan]card[/] and has three subscribers, of which one fails at first")
    urls = [f"{subscribers_url}/{name}" for name in ANSWERS]
    wanted = {"name": "Orders", "actionType": "mask", "actionConfig": {"fields": ["card"]}, "subscriberUrls": urls}
    pipeline = (await (await api.post("/pipelines", json=wanted)).json())["pipeline"]
    console.print(f"   {pipeline['sourceUrl']}")
    _step(3, "Posting a webhook")
    _show_body(WEBHOOK)
    _step(4, "Delivering")
    subscribers.sent_at = time.monotonic()
    job_id = (await (await api.post(f"/webhooks/{pipeline['sourceToken']}", json=WEBHOOK)).json())["jobId"]
    while True:
        job = (await (await api.get(f"/jobs/{job_id}")).json())["data"]
        if job["status"] not in OPEN_JOB_STATUSES:
            return job
        await asyncio.sleep(0.1)


def _step(number: int, text: str) -> None:
    console.print(f"\n[bold cyan]{number}.[/] [bold]{text}[/]")


def _show_body(body: Any) -> None:
    console.print(f"   {json.dumps(body)}", markup=False, highlight=True)
