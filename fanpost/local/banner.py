"""What `fanpost up` prints once it is ready."""

from __future__ import annotations

import asyncio
import json
import shlex
import sys
from pathlib import Path

import click

from fanpost.local import data_directory
from fanpost.local.stack import Stack

_FIRST_NAME = "first"
# It has no subscriber, since any URL that could stand here would send a newcomer's webhooks to a stranger.
_FIRST_PIPELINE = {"name": _FIRST_NAME, "actions": [{"type": "mask", "config": {"fields": ["password"]}}]}


async def show_and_stay(stack: Stack) -> None:
    click.echo(_banner(stack))
    await asyncio.Event().wait()


def _banner(stack: Stack) -> str:
    rows = {"API": stack.url, "Dashboard": f"{stack.url}/ui/"}
    if port := stack.settings.webhook_port:
        rows["Webhooks"] = f"{stack.url.rpartition(':')[0]}:{port}/webhooks/"
    if stack.settings.public_url:
        rows["Public URL"] = stack.settings.public_url
    if broker := stack.rabbitmq:
        rows["Management UI"] = f"{broker.management_url}  (user {broker.user}, password {broker.password})"
    key_command = _command(stack.directory, "key")
    rows |= {"API key": f"run {key_command}", "Data": str(stack.directory)}
    return "\n".join(
        [
            "",
            click.style("Fanpost is ready.", fg="green", bold=True) + " Ctrl-C stops it.",
            "",
            *(f"  {click.style(label.ljust(14), bold=True)} {value}" for label, value in rows.items()),
            "",
            "In another terminal, create a pipeline:",
            "",
            f"  curl {shlex.quote(f'{stack.url}/pipelines')} \\",
            f'    -H "Authorization: Bearer $({key_command})" \\',
            "    -H 'Content-Type: application/json' \\",
            f"    -d {shlex.quote(json.dumps(_FIRST_PIPELINE))}",
            "",
            "Then watch what it delivers, and post webhooks to the sourceUrl in the answer:",
            "",
            f"  {_command(stack.directory, 'listen', '--pipeline', _FIRST_NAME)}",
            "",
        ]
    )


def _command(directory: Path, *arguments: str) -> str:
    """Returns a command for this stack that works from any folder, and without the virtual environment active."""
    script = Path(sys.argv[0]).absolute()
    program = [str(script)] if script.name == "fanpost" else [sys.executable, "-m", "fanpost"]
    where = [] if directory == data_directory.default() else ["--data-dir", str(directory)]
    return shlex.join([*program, *arguments, *where])
