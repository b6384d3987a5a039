"""`fanpost status` and `fanpost doctor`"""

from __future__ import annotations

from pathlib import Path

import click

from fanpost.client import views
from fanpost.client.api import Client, Failure
from fanpost.client.findings import check_readiness, check_roles
from fanpost.client.terminal import coloured, json_text, one_line, progress
from fanpost.commands.client_command import calls_api, interruptible, json_option, show
from fanpost.commands.options import which_stack
from shared.body.values import dump
from shared.bounds import DEFAULT_OVERVIEW_MINUTES, MOST_OVERVIEW_MINUTES


@click.command()
@click.option(
    "--minutes",
    type=click.IntRange(1, MOST_OVERVIEW_MINUTES),
    default=DEFAULT_OVERVIEW_MINUTES,
    show_default=True,
    help="Of traffic to sum up.",
)
@calls_api
def status(client: Client, minutes: int, as_json: bool) -> None:
    """Show traffic, backlog and subscribers in trouble.

    Exits with 1 if a service is down or a role is not running.
    """
    response = client.get("/overview", minutes=minutes)
    show(response, lambda _: views.overview(response.data, minutes), as_json)
    findings = [*check_readiness(client), *check_roles({each["role"] for each in response.data["replicas"]})]
    if problems := [each.message for each in findings if each.status == "failed"]:
        raise Failure(" ".join(problems))


@click.command()
@which_stack
@json_option
@interruptible
def doctor(data_dir: Path | None, as_json: bool) -> None:
    """Check the installation, and name each fix.

    Checks settings, PostgreSQL, migrations, RabbitMQ, its queues and their consumers, and the API. Changes nothing.
    Exits with 1 if a check fails.
    """
    from fanpost.client.diagnosis import diagnose

    with progress("Checking"):
        findings = list(diagnose(data_dir))
    healthy = all(each.status != "failed" for each in findings)
    if as_json:
        json_text(dump({"success": healthy, "data": [each._asdict() for each in findings]}))
    else:
        for each in findings:
            click.echo(f"{coloured(each.status, 7)}  {each.check:10}  {one_line(each.message)}")
    if not healthy:
        raise click.exceptions.Exit(1)
