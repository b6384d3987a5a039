"""Options that several commands take."""

from pathlib import Path

import click

from fanpost.commands.values import action, header, setting
from shared.bounds import DEFAULT_OVERVIEW_MINUTES, MOST_OVERVIEW_MINUTES

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)

which_stack = click.option(
    "--data-dir",
    type=FOLDER,
    envvar="FANPOST_DATA_DIR",
    help="The data directory of the `fanpost up` to use, when several are running.",
)
header_option = click.option(
    "--header",
    "-H",
    "headers",
    type=header,
    metavar="HEADER",
    multiple=True,
    help="A header, as 'Name: value'. Repeatable.",
)
action_option = click.option(
    "--action",
    "actions",
    type=action,
    metavar="TYPE[=JSON]",
    multiple=True,
    help="An action and its config. Repeatable.",
)
set_option = click.option(
    "--set",
    "settings",
    type=setting,
    metavar="FIELD=VALUE",
    multiple=True,
    help="Any field of the API, as JSON or text: retry.maxAttempts=5. Repeatable.",
)
minutes_option = click.option(
    "--minutes",
    type=click.IntRange(1, MOST_OVERVIEW_MINUTES),
    default=DEFAULT_OVERVIEW_MINUTES,
    show_default=True,
    help="How many minutes of traffic to sum up.",
)
