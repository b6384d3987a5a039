"""Builds a command's flags from the settings that the subscriber's model declares."""

from __future__ import annotations

import re
from functools import cached_property

import click

from fanpost.client.api import Record
from fanpost.client.schema import subscriber_schemas
from fanpost.commands.values import number

_TYPES = {"integer": int, "number": number, "string": str}
_OFF_FLAGS = {"ordered": "--unordered"}
_METAVARS = {"orderKey": "FIELD", "when": "JMESPATH"}


class SubscriberCommand(click.Command):
    """Has a flag for each setting. They are built on first use, so that other commands do not wait for pydantic."""

    @cached_property
    def _setting_flags(self) -> list[click.Parameter]:
        # A setting that has fields of its own is reached with --set.
        return [_flag(name, schema) for name, schema in subscriber_schemas().items() if schema["type"] != "object"]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._setting_flags, *super().get_params(ctx)]


def _flag(name: str, schema: Record) -> click.Option:
    """Returns an option that is named as in the API. It has no default, since the server applies that."""
    words = re.sub("(?=[A-Z])", "-", name).lower()
    summary = str(schema.get("description", schema["title"]))
    if default := schema.get("default") or schema.get("x-fallback"):
        summary += f"  [default: {default}]"
    if schema["type"] == "boolean":
        return click.Option([f"--{words}/{_OFF_FLAGS.get(name, f'--no-{words}')}", name], default=None, help=summary)
    item = schema.get("items", schema)
    return click.Option(
        [f"--{words}", name],
        type=click.Choice(item["enum"]) if "enum" in item else _TYPES[item["type"]],
        multiple=schema["type"] == "array",
        callback=lambda _context, _option, value: None if value == () else value,
        metavar=_METAVARS.get(name),
        help=summary,
    )
