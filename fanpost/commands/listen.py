"""`fanpost listen`"""

from __future__ import annotations

from pathlib import Path

import click

from fanpost.client.terminal import note
from fanpost.commands.client_command import connect, interruptible, json_option
from fanpost.commands.options import which_stack
from fanpost.commands.values import number


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=4000, show_default=True, help="0 picks a free one.")
@click.option("--secret", "secrets", multiple=True, help="The subscriber's secret.  [default: ask the API]")
@click.option(
    "--status", type=click.IntRange(200, 599), help="Response this.  [default: 200, or 401 to a bad signature]"
)
@click.option("--fail", type=click.IntRange(0), default=0, metavar="N", help="Response 500 to the first N requests.")
@click.option("--stall-seconds", type=number, default=0, help="Wait this long before each answer.")
@which_stack
@json_option
@interruptible
def listen(
    port: int,
    secrets: tuple[str, ...],
    status: int | None,
    fail: int,
    stall_seconds: float,
    data_dir: Path | None,
    as_json: bool,
) -> None:
    """Receive webhooks on loopback, print and verify them.

    Fanpost delivers here only if its FANPOST_ALLOW_NETWORKS admits 127.0.0.1.
    """
    import asyncio

    from fanpost.client import listener
    from fanpost.client.signatures import Checker
    from shared.settings import SetupError
    from shared.signatures import signing_key

    keys = [key for secret in secrets if (key := signing_key(secret.strip()))]
    if len(keys) < len(secrets):
        raise click.BadParameter("give what `fanpost subscribers secret` prints", param_hint="--secret")
    try:
        client = None if keys else connect(data_dir)
    except SetupError as error:
        client = None
        note(f"Without --secret or the API, signatures are not checked. {error}")
    script = listener.Script(status, fail, stall_seconds)
    asyncio.run(listener.listen(port, Checker(keys, client), script, as_json=as_json))
