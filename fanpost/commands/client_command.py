"""What the client commands have in common: a server to call, `--json`, and how they end."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from fanpost.client.api import Client, Failure, Response
from fanpost.commands.options import which_stack
from fanpost.terminal import json_text, one_line
from shared.bounds import DEFAULT_PAGE, LARGEST_PAGE
from shared.enums import KeyRole

Command = Callable[..., None]
_INTERRUPTED = 130  # As a shell reports SIGINT.

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


page_options = together(
    click.option(
        "--limit", type=click.IntRange(1, LARGEST_PAGE), default=DEFAULT_PAGE, show_default=True, help="Rows to show."
    ),
    click.option("--offset", type=click.IntRange(0), help="Rows to skip."),
)


def connect(data_dir: Path | None) -> Client:
    from fanpost.local.discovery import find_api

    api = find_api(data_dir)
    return Client(api.url, api.key)


def interruptible(command: Command) -> Command:
    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except KeyboardInterrupt:
            raise click.exceptions.Exit(_INTERRUPTED) from None

    return run


def with_client(role: KeyRole, *, all_pipelines: bool = False) -> Callable[[Command], Command]:
    """Passes a client as the first argument. `role` is the least that the command needs."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(data_dir: Path | None, **arguments: Any) -> None:
            client = connect(data_dir)
            # These commands look things up and ask first, so the API's refusal would come late or name a lesser role.
            if role in ("operator", "admin"):
                client.require(role, all_pipelines=all_pipelines)
            command(client, **arguments)

        return which_stack(interruptible(run))

    return decorate


def calls_api(role: KeyRole, *, all_pipelines: bool = False) -> Callable[[Command], Command]:
    return together(with_client(role, all_pipelines=all_pipelines), json_option)


def show(response: Response, view: Callable[[Response], None], as_json: bool) -> None:
    if as_json:
        json_text(response.text)
    else:
        view(response)


def confirm(action: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Failure(f"{action}? There is no terminal to ask on: pass --yes.")
    click.confirm(one_line(f"{action}?"), abort=True, err=True)
