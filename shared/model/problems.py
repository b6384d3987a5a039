"""Pydantic's errors in our words: a field, and what is wrong with it. The value, which may be secret, is left out."""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import ValidationError

_WORDS = {"extra_forbidden": "is not a known field", "missing": "is required", "model_type": "must be an object"}


def field_name(location: Iterable[str | int], within: str = "") -> str:
    name = within
    for part in location:
        if isinstance(part, int):
            name += f"[{part}]"
        elif not part.startswith(("constrained-", "list[", "function-", "[key]")):  # These name a type, not a field.
            name += f".{part}" if name else part
    return name or "body"


def problems_of(error: ValidationError, within: str = "") -> list[tuple[str, str]]:
    problems: dict[str, str] = {}
    for each in error.errors(include_url=False, include_input=False):
        message = _WORDS.get(each["type"]) or each["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if "\\x00" in each.get("ctx", {}).get("pattern", ""):
            message = "must not hold control characters"
        problems.setdefault(field_name(each["loc"], within), message)
    return list(problems.items())
