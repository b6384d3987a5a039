"""Values as they are typed on a command line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from typing import Any

import click

from fanpost.client.api import Record
from fanpost.commands.calling import together

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = r"(\d+(?:\.\d+)?) ?([smhdw])"
_DAYS_AGO = {"today": 0, "yesterday": 1}


def moment(text: str) -> str:
    """In RFC 3339. A time without a zone is local, like those that are printed."""
    words, now = text.strip().removesuffix(" ago"), datetime.now(UTC)
    try:
        if re.fullmatch(f"(?:{_AMOUNT})+", words):
            ago_s = sum(float(amount) * _UNITS_S[unit] for amount, unit in re.findall(_AMOUNT, words))
            return (now - timedelta(seconds=ago_s)).isoformat()
        if words in _DAYS_AGO:
            local = datetime.combine(now.astimezone().date() - timedelta(days=_DAYS_AGO[words]), time())
        else:
            local = datetime.fromisoformat(words)
        return local.astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise ValueError("write 90s, 15m, 2h, 7d, today, yesterday, 2027-01-31 or 2027-01-31T12:00:00Z") from None


def header(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([!-9;-~]+):([^\r\n]*)", text)):
        raise ValueError("write it as 'Name: value'")
    return match[1], match[2].strip()


def body(text: str) -> bytes:
    """The text itself, or the file after an @, or standard input for a dash."""
    if text != "-" and not text.startswith("@"):
        return os.fsencode(text)
    try:
        with click.open_file(text.removeprefix("@"), "rb") as file:
            return bytes(file.read())
    except OSError as error:
        raise ValueError(f"cannot read {text.removeprefix('@')!r}: {error.strerror}") from None


def action(text: str) -> Record:
    type_, _, config = text.partition("=")
    try:
        return {"type": type_, "config": _json(config or "{}")}
    except ValueError:
        raise ValueError("""write TYPE or TYPE=JSON, as in 'mask={"fields": ["password"]}'""") from None


def setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write FIELD=VALUE, as in retry.maxAttempts=5")
    try:
        return name, _json(value)
    except ValueError:
        return name, value


def _json(text: str) -> Any:
    value = json.loads(text)
    json.dumps(value, allow_nan=False)  # Python reads NaN and 1e999, which cannot be sent.
    return value


def request_body(stored: Record, flags: Record, settings: tuple[tuple[str, Any], ...]) -> Record:
    """PATCH replaces a nested object whole, so a dotted field starts from what is stored."""
    fields = {name: value for name, value in flags.items() if value is not None}
    for name, value in settings:
        outer, dot, inner = name.partition(".")
        if not dot:
            fields[name] = value
        elif isinstance(around := fields.get(outer, stored.get(outer)) or {}, dict):
            fields[outer] = around | {inner: value}
        else:
            raise click.UsageError(f"{outer} has no fields: set it whole, as JSON.")
    if not fields:
        raise click.UsageError("Nothing to change: give at least one option.")
    return fields


class Parsed(click.ParamType[Any]):
    """Unlike click's own wrapper, it never repeats the value, which may be secret."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


BODY = Parsed("body", body)
since_option = click.option("--since", type=Parsed("time", moment), help="From this time: 2h, yesterday, 2027-01-31.")
period_options = together(since_option, click.option("--until", type=Parsed("time", moment), help="Before this time."))
header_option = click.option(
    "--header", "-H", "headers", type=Parsed("header", header), multiple=True, help="'Name: value'. Repeatable."
)
action_option = click.option(
    "--action",
    "actions",
    type=Parsed("type[=json]", action),
    multiple=True,
    help="An action and its config. Repeatable.",
)
set_option = click.option(
    "--set",
    "settings",
    type=Parsed("field=value", setting),
    multiple=True,
    help="Any field of the API, as JSON or text: retry.maxAttempts=5. Repeatable.",
)
pipeline_option = click.option("--pipeline", "-p", help="Only this pipeline, by name or id.")
