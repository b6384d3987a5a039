"""The settings and actions of a pipeline or a subscriber, laid out for people."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from fanpost.client.api import Record
from fanpost.terminal import block, heading, note
from fanpost.views.labels import queue
from shared.body.values import dump


def action_facts(shown: Record) -> dict[str, str]:
    return {f"Action {number}": _action(each) for number, each in enumerate(shown.get("actions", ()), 1)}


def long_templates(shown: Record) -> None:
    for number, action in enumerate(shown.get("actions", ()), 1):
        if text := _long_template(action):
            heading(f"Template of action {number}")
            block(text.removesuffix("\n"))


def _long_template(action: Record) -> str | None:
    text = action["config"].get("template") if action["type"] == "template" else None
    return text if isinstance(text, str) and "\n" in text else None


def _action(action: Record) -> str:
    config = action["config"] | {"template": "(see below)"} if _long_template(action) else action["config"]
    return f"{action['type']} {dump(config)}"


def setting_facts(shown: Record, schemas: dict[str, Record]) -> dict[str, object]:
    """Returns the settings' values by label."""
    values = {name: _setting(shown.get(name), schema) for name, schema in schemas.items()}
    if shown.get("pull") or queue(shown):
        del values["method"]
    for name, schema in schemas.items():
        # A switch that is off is worth a line if a setting that usually turns it on is given.
        if (switch := schema.get("x-turns-on")) and shown.get(name) and not shown[switch]:
            values[switch] = "no"
    return {schema["title"]: values.get(name) for name, schema in schemas.items()}


def _setting(value: Any, schema: Record) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no" if schema.get("default") else None
    if isinstance(value, dict):
        return ", ".join(value) if schema.get("x-secret") else members(value) or _fallbacks(schema)
    if isinstance(value, list):
        return ", ".join(str(_member(each)) for each in value)
    return f"{value:.15g}" if isinstance(value, float) else value


def members(settings: Record | None) -> str:
    return ", ".join(f"{name} {_member(value)}" for name, value in (settings or {}).items() if value is not None)


def _member(value: object) -> object:
    """Quotes a text that could not be told from its neighbours, such as an empty one."""
    if isinstance(value, list):
        return " ".join(map(str, value))
    return dump(value) if isinstance(value, str) and not re.fullmatch(r"[^\s,]+", value) else value


def _fallbacks(schema: Record) -> str:
    """Describes a group that is given, but has no member set."""
    return members({name: each.get("x-fallback") for name, each in schema.get("properties", {}).items()})


def note_settings_errors(records: Iterable[Record]) -> None:
    for each in records:
        if error := each["settingsError"]:
            note(f"{each['id']}: {error}")
