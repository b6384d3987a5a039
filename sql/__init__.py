"""Numbered migrations, and named queries."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files


def migrations() -> dict[str, str]:
    """Each migration's text by its name, in the order to apply them."""
    scripts = sorted((files(__name__) / "migrations").iterdir(), key=lambda script: script.name)
    return {script.name.removesuffix(".sql"): script.read_text("utf-8") for script in scripts}


@cache
def queries() -> dict[str, str]:
    """Each query's text by its name. A query starts at a line `-- name: …`, which stays with it for the DBA's sake."""
    return {
        block.split()[2]: block
        for script in (files(__name__) / "queries").iterdir()
        for block in re.split(r"^(?=-- name: )", script.read_text("utf-8"), flags=re.MULTILINE)[1:]
    }
