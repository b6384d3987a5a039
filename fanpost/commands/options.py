"""Options that several commands take."""

from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)

which_stack = click.option(
    "--data-dir",
    type=FOLDER,
    envvar="FANPOST_DATA_DIR",
    help="The data directory of the `fanpost up` to use, when several are running.",
)
