"""Turns pydantic's errors into a field's name and what is wrong with it. The value is left out, as it may be secret.

Pydantic puts labels for types among the field names of an error's location, and offers no way to tell them apart.
This file therefore relies on how those labels and two kinds of message begin. tests/libraries/test_pydantic.py
checks each.
"""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import ValidationError

from shared.model.base import NO_CONTROL_CHARACTERS, NO_NUL

_TYPE_LABELS = ("constrained-", "list[", "function-", "[key]")
_MESSAGES = {"extra_forbidden": "is not a known field", "missing": "is required", "model_type": "must be an object"}


def field_name(location: Iterable[str | int], within: str = "") -> str:
    name = within
    for part in location:
        if isinstance(part, int):
            name += f"[{part}]"
        elif not part.startswith(_TYPE_LABELS):
            name += f".{part}" if name else part
    return name or "body"


def problems_of(error: ValidationError, within: str = "") -> list[tuple[str, str]]:
    problems: dict[str, str] = {}
    for each in error.errors(include_url=False, include_input=False):
        message = _MESSAGES.get(each["type"]) or each["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if each.get("ctx", {}).get("pattern") in (NO_CONTROL_CHARACTERS, NO_NUL):
            message = "must not hold control characters"
        problems.setdefault(field_name(each["loc"], within), message)
    return list(problems.items())
