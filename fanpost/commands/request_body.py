"""Joins a command's flags and `--set` values into the body that creates or changes something."""

from __future__ import annotations

from typing import Any

import click

from fanpost.client.api import Record


def request_body(stored: Record, flags: Record, settings: tuple[tuple[str, Any], ...]) -> Record:
    """Returns the fields to send. A dotted field starts from the stored object, because PATCH replaces it whole."""
    fields = {name: value for name, value in flags.items() if value is not None}
    for name, value in settings:
        outer, dot, inner = name.partition(".")
        if not dot:
            fields[name] = value
        elif isinstance(around := fields.get(outer, stored.get(outer)) or {}, dict):
            fields[outer] = _with_member(around, inner, value)
        else:
            raise click.UsageError(f"{outer} has no fields: set it whole, as JSON.")
    if not fields:
        raise click.UsageError("Nothing to change: give at least one option.")
    return fields


def _with_member(members: Record, name: str, value: Any) -> Record:
    """Returns the members with this one set, or removed if it is null. Case is ignored, as in header names."""
    others = {other: each for other, each in members.items() if other.lower() != name.lower()}
    return others if value is None else others | {name: value}
