"""`fanpost apply` and `fanpost export`"""

from __future__ import annotations

import gc
import sys
from collections import Counter
from operator import itemgetter
from typing import TYPE_CHECKING, BinaryIO

import click

from fanpost.client.api import Client, Failure
from fanpost.client.lookup import find_pipeline, with_subscribers
from fanpost.commands.client_command import calls_api, confirm, with_client, yes_option
from fanpost.terminal import counted, json_text, note, progress
from shared.body.values import dump

if TYPE_CHECKING:
    from fanpost.pipelines_file.applying import Outcome

_DIFFERS = 3


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--check", is_flag=True, help="As --dry-run, and exit with 3 if something differs.")
@click.option("--prune", is_flag=True, help="Delete the pipelines that the file does not name.")
@yes_option
@calls_api("admin")
def apply(client: Client, file: BinaryIO, dry_run: bool, check: bool, prune: bool, yes: bool, as_json: bool) -> None:
    """Make pipelines match a YAML file, all or nothing.

    Pipelines and subscribers are matched by name. ${NAME} stands for an environment variable. It asks before it
    cancels a backlog. It prunes every pipeline only if you confirm that on a terminal, even with --yes.
    """
    from fanpost.pipelines_file.applying import send
    from fanpost.pipelines_file.declarations import read_declarations, reporting_mistakes

    gc.disable()  # A large file makes millions of objects, and all of them are needed to the end.
    is_dry, is_shown = dry_run or check, False
    with reporting_mistakes(file.name, "Nothing was applied"):
        declarations = read_declarations(file.read())
        is_planned = is_dry or prune or not yes
        outcome = send(client, declarations, {"prune": prune, "dryRun": is_planned, "cancelBacklog": yes})
        if outcome.changing and is_planned and not is_dry:
            if is_shown := not as_json and (outcome.deletes_all or bool(outcome.cancelled and not yes)):
                outcome.show_changes()
            _confirm(outcome, yes)
            options = {"prune": prune, "cancelBacklog": yes or bool(outcome.cancelled)}
            outcome = send(client, declarations, options, outcome.etag)
    if as_json:
        json_text(dump({"success": True, "dryRun": is_dry, "changed": bool(outcome.changing), "data": outcome.steps}))
    else:
        if not is_shown:
            outcome.show_changes()
        outcome.show_summary()
    if check and outcome.changing:
        raise click.exceptions.Exit(_DIFFERS)


def _confirm(planned: Outcome, yes: bool) -> None:
    cancelling = f" and cancel {planned.cancelled}" if planned.cancelled else ""
    if planned.deletes_all:
        # --yes does not answer this, since a script that failed or that calls the wrong server would pass it too.
        deletion = f"delete all {counted(planned.counts['delete'], 'pipeline')}{cancelling}"
        if not sys.stdin.isatty():
            raise Failure(
                f"The file keeps no existing pipeline, so --prune would {deletion}. Check the file and FANPOST_URL. "
                "If you mean it, run this on a terminal, or use `fanpost pipelines delete`."
            )
        confirm(f"The file keeps no existing pipeline. {deletion.capitalize()}", yes=False)
    elif cancelling:
        confirm(f"Apply the file{cancelling}", yes)


@click.command()
@click.argument("names", metavar="[PIPELINE]...", nargs=-1)
@with_client("viewer")
def export(client: Client, names: tuple[str, ...]) -> None:
    """Print pipelines as YAML, without their secrets."""
    from fanpost.pipelines_file.yaml_export import exported, omissions
    from shared.model.apply import SCHEMA_PATH

    with progress("Reading the pipelines"):
        found = [find_pipeline(client, name) for name in names] or client.everything("/pipelines")
        pipelines = sorted({each["id"]: each for each in found}.values(), key=itemgetter("id"), reverse=True)
    pipelines = [with_subscribers(client, each) for each in pipelines]
    for name, count in Counter(each["name"] for each in pipelines).items():
        if count > 1:
            note(f"{count} pipelines are named {name!r}. Before `fanpost apply` can match them, rename all but one.")
    for omission in omissions(pipelines):
        note(omission)
    click.echo(exported(pipelines, client.url + SCHEMA_PATH).encode(), nl=False)
