"""The `fanpost` command."""

from __future__ import annotations

from typing import Any

import click

from fanpost.commands import (
    apply_export,
    audit,
    erase,
    jobs,
    keys,
    listen,
    operations,
    pipelines,
    send,
    server,
    status_doctor,
    subscribers,
    verbs,
    without_server,
)
from fanpost.views.labels import with_display_urls

CLIENT_COMMANDS = [
    *(pipelines.pipelines, subscribers.subscribers, jobs.jobs, jobs.tail, send.send, listen.listen),
    *(verbs.retry, verbs.cancel, verbs.replay, verbs.backfill, erase.erase, operations.operations),
    *(apply_export.apply, apply_export.export, status_doctor.status, status_doctor.doctor),
    *(keys.keys, audit.audit, without_server.test, without_server.schema),
]


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            if (message := with_display_urls(error.format_message())) == error.format_message():
                raise
            if isinstance(error, click.UsageError):
                raise click.UsageError(message, error.ctx) from None
            raise click.ClickException(message) from None
        except click.exceptions.Exit:
            raise
        except Exception as error:
            from shared.settings import SetupError  # Loads pydantic, which --help should not wait for.

            if isinstance(error, SetupError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(
    cls=Commands,
    commands=[*server.COMMANDS, *CLIENT_COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="fanpost", message="fanpost %(version)s")
def main() -> None:
    """A self-hosted webhook gateway. Start with `fanpost up`."""
