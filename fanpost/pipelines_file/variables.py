"""Keeps the values of a file's variables out of what is printed."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from shared.model.urls import shown_url

_DISTINCTIVE_CHARS = 8
"""A shorter value, such as 5, occurs by chance in other text. So it is looked for only where it was put."""


class Substitution(NamedTuple):
    written: str
    values: Mapping[str, str]

    def names_by_value(self) -> dict[str, str]:
        """Has each value trimmed, and also as a URL whose password is hidden."""
        trimmed = {value.strip(): name for name, value in self.values.items() if value.strip()}
        return {shown_url(value): name for value, name in trimmed.items()} | trimmed


@dataclass(frozen=True)
class Variables:
    by_field: Mapping[str, Substitution]

    @cached_property
    def _distinctive(self) -> dict[str, str]:
        pairs = (pair for each in self.by_field.values() for pair in each.names_by_value().items())
        return {value: name for value, name in pairs if len(value) >= _DISTINCTIVE_CHARS}

    def as_written(self, field: str, text: str) -> str:
        """Returns a field's value as the file has it."""
        return self.by_field[field].written if field in self.by_field else self.redacted(text)

    def subscriber_url(self, entry: str, display_url: str) -> str:
        """Returns the variable that holds the whole URL of an entry such as subscribers[2], or else the display URL."""
        field = f"{entry}.url" if entry.startswith("subscribers[") else entry
        written = self.as_written(field, "")
        return written if re.fullmatch(r"\$\{\w+\}", written) else self.redacted(display_url, field)

    def redacted(self, text: str, field: str | None = None) -> str:
        """Returns the text with each variable's name in place of its value. `field` is what the text is about."""
        own = self.by_field[field].names_by_value() if field and field in self.by_field else {}
        names = ChainMap(own, self._distinctive)
        if not (found := sorted((form for form in names if form in text), key=len, reverse=True)):
            return text
        return re.sub("|".join(map(_pattern, found)), lambda match: f"${{{names[match[0]]}}}", text)


def _pattern(value: str) -> str:
    return re.escape(value) if len(value) >= _DISTINCTIVE_CHARS else rf"(?<![\w.]){re.escape(value)}(?!\w|\.\d)"
