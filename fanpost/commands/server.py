"""Commands that run Fanpost or reach its database."""

from __future__ import annotations

import os
from pathlib import Path

import click

from fanpost.commands.options import FOLDER, which_stack

_MOST_DEFAULT_NOTIFIERS = 4
"""With more, the roles could need over 100 connections, which is PostgreSQL's default limit."""


def default_notifiers(cores: int) -> int:
    """Notifiers do about half of the work. On two cores, the second one uses what the other processes leave."""
    return min(max(cores // 2, 2), cores, _MOST_DEFAULT_NOTIFIERS)


@click.command()
@click.option(
    "--data-dir",
    type=FOLDER,
    envvar="FANPOST_DATA_DIR",
    help="Where to keep the data.  [default: FANPOST_DATA_DIR, or ~/.local/share/fanpost]",
)
@click.option("--port", type=click.IntRange(1, 65535), help="The API's port.  [default: FANPOST_PORT, or 3000]")
@click.option(
    "--notifiers",
    type=click.IntRange(1, 64),
    default=default_notifiers(os.cpu_count() or 1),
    help="The number of notifiers.  [default: half the cores, from 2 to 4; 1 on one core]",
)
def up(data_dir: Path | None, port: int | None, notifiers: int) -> None:
    """Run everything on this machine.

    Starts a private PostgreSQL unless FANPOST_DATABASE_URL is set, a private RabbitMQ unless FANPOST_AMQP_URL is set,
    and the three roles. Restarts whichever dies. Ctrl-C finishes deliveries in flight and stops them all.
    """
    from fanpost.local import banner, data_directory, signals
    from fanpost.local.stack import Stack
    from shared.runtime.logs import configure_logs
    from shared.settings import load_settings

    settings = load_settings(port=port) if port else load_settings()
    configure_logs(settings, "up")
    directory = data_dir or data_directory.default()
    with data_directory.locked(directory):
        signals.run_until_signalled(Stack(directory, settings, notifiers), banner.show_and_stay)


@click.command()
def demo() -> None:
    """Show one webhook masked, fanned out and retried."""
    from fanpost.demo import run_demo

    run_demo()


@click.command()
@which_stack
def ingest(data_dir: Path | None) -> None:
    """Run the server that receives webhooks and serves the API."""
    from fanpost.local.discovery import find_settings
    from ingest.main import main

    main(find_settings(data_dir, "database_url", "amqp_url"))


@click.command()
@which_stack
def splitter(data_dir: Path | None) -> None:
    """Run a worker that applies actions and fans jobs out."""
    from fanpost.local.discovery import find_settings
    from splitter.main import main

    main(find_settings(data_dir, "database_url", "amqp_url"))


@click.command()
@which_stack
def notifier(data_dir: Path | None) -> None:
    """Run a worker that delivers to subscribers."""
    from fanpost.local.discovery import find_settings
    from notifier.main import main

    main(find_settings(data_dir, "database_url", "amqp_url"))


@click.command()
@which_stack
def migrate(data_dir: Path | None) -> None:
    """Bring the database's schema up to date. Roles also do so as they start."""
    import asyncio

    from fanpost.local.discovery import find_settings
    from shared.runtime import database_setup

    applied = asyncio.run(database_setup.migrate(find_settings(data_dir, "database_url")))
    click.echo("\n".join(f"Applied {name}" for name in applied) or "The schema is up to date.")


@click.command()
@which_stack
def key(data_dir: Path | None) -> None:
    """Print the admin's API key. `fanpost keys` manages the others."""
    from fanpost.local.discovery import find_key

    click.echo(find_key(data_dir))


COMMANDS = [up, demo, ingest, splitter, notifier, migrate, key]
