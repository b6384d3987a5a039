"""Numbered migrations, and named queries. README.md in this folder says how both are written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple

# Comments, strings and casts are matched only so that a colon in them is not taken for a parameter.
_PARAMETER = re.compile(r"--[^\n]*|'[^']*'|::\w+|:(\w+)")


class Migration(NamedTuple):
    name: str
    script: str

    @property
    def is_backward_compatible(self) -> bool:
        """Whether the release before may keep running once it is applied."""
        return "-- backward-compatible" in self.script.splitlines()

    @property
    def needs_transaction(self) -> bool:
        return "-- no-transaction" not in self.script.splitlines()


class Query(NamedTuple):
    name: str
    text: str
    """With $1, $2 and so on in place of the parameters' names."""
    parameters: tuple[str, ...]


def migrations() -> list[Migration]:
    """Returns them in the order in which they are applied."""
    scripts = (files(__name__) / "migrations").iterdir()
    return sorted(Migration(script.name.removesuffix(".sql"), script.read_text("utf-8")) for script in scripts)


@cache
def sources() -> dict[str, str]:
    """Returns each query's text by its name. The line `-- name: …` stays in it, so PostgreSQL's logs show the name."""
    found: dict[str, str] = {}
    for script in _scripts_in(files(__name__) / "queries"):
        for source in re.split(r"^(?=-- name: )", script.read_text("utf-8"), flags=re.MULTILINE)[1:]:
            if found.setdefault(name := source.split()[2], source) is not source:
                raise ValueError(f"Two queries are named {name}.")
    return found


def _scripts_in(folder: Traversable) -> Iterator[Traversable]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _scripts_in(entry)
        elif entry.name.endswith(".sql"):
            yield entry


def filled(name: str, **parts: str) -> str:
    """Returns a query's text. Each part is the name of another query, or else SQL that the store wrote."""
    source = sources()[name]
    while parts and "{" in source:
        source = source.format_map({key: sources().get(part, part) for key, part in parts.items()})
    return source


@cache
def query(name: str, **parts: str) -> Query:
    """`parts` fill the query's {placeholders}."""
    source = filled(name, **parts)
    numbers: dict[str, int] = {}

    def numbered(match: re.Match[str]) -> str:
        return f"${numbers.setdefault(match[1], len(numbers) + 1)}" if match[1] else match[0]

    return Query(name, _PARAMETER.sub(numbered, source), tuple(numbers))
