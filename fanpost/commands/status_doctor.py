"""`fanpost status` and `fanpost doctor`"""

from __future__ import annotations

from pathlib import Path

import click

from fanpost.checks.findings import Finding, examine
from fanpost.client.api import Client, Failure
from fanpost.commands.client_command import calls_api, interruptible, json_option
from fanpost.commands.options import minutes_option, which_stack
from fanpost.terminal import coloured, json_text, one_line, progress
from fanpost.views import health as health_views
from shared.body.values import dump


def _print_findings(findings: list[Finding]) -> None:
    for each in findings:
        click.echo(f"{coloured(each.status, 7)}  {each.check:11}  {one_line(each.message)}")


@click.command()
@minutes_option
@calls_api("monitor")
def status(client: Client, minutes: int, as_json: bool) -> None:
    """Show what is in trouble, and then traffic and backlog.

    Exits with 1 if a service is down or a role is not running.
    """
    overview, findings = examine(client, minutes)
    trouble = [each for each in findings if each.status != "ok"]
    if overview and as_json:
        json_text(overview.text)
    elif overview:
        _print_findings(trouble)
        if trouble:
            click.echo()
        health_views.overview(overview.data, minutes)
    if problems := [each.message for each in findings if each.status == "failed"]:
        raise Failure(" ".join(problems))


@click.command()
@which_stack
@json_option
@interruptible
def doctor(data_dir: Path | None, as_json: bool) -> None:
    """Check the installation, and name each fix.

    Checks settings, PostgreSQL, migrations, RabbitMQ, its queues and their consumers, all that `status` checks, and
    whether a subscriber's certificate expires within 30 days. Changes nothing. Exits with 1 if a check fails.
    """
    from fanpost.checks.installation import diagnose

    with progress("Checking"):
        findings = list(diagnose(data_dir))
    healthy = all(each.status != "failed" for each in findings)
    if as_json:
        json_text(dump({"success": healthy, "data": [each._asdict() for each in findings]}))
    else:
        _print_findings(findings)
    if not healthy:
        raise click.exceptions.Exit(1)
