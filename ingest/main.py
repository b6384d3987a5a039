"""Wires ingest together."""

from __future__ import annotations

from aiohttp import web

from ingest.application import build_application
from ingest.services import Services
from shared.runtime.health import listening
from shared.runtime.replica import Replica, run_role
from shared.settings import Settings


async def _serve(replica: Replica) -> None:
    services, settings = Services(replica), replica.settings
    # aiohttp's access log would print source tokens, and its inflating passes a cut-off body as whole.
    runner = web.AppRunner(build_application(services), access_log=None, auto_decompress=False, max_field_size=2**15)
    async with listening(runner, settings.host, settings.port, "FANPOST_HOST or FANPOST_PORT"):
        if await replica.unless_stopped(services.open()):
            await replica.until_stopped()
    await services.close()


def main(settings: Settings) -> None:
    run_role("ingest", settings, _serve)
