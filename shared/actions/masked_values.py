"""Finds masked values by what they are. A mask's field names only one of the places that an action has put them in."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator

from shared.actions.mask import MASKED, MASKED_JSON, Mask
from shared.body.spans import STRING, Edit, apply_edits, unquote
from shared.body.syntax import is_json

_SCALAR = re.compile(rf"({STRING}|-?\d[\d.eE+-]*|true|false)([ \t\r\n]*:)?")
_WORD = re.compile(r"[a-z0-9]+")
_SHORTEST_FRAGMENT_CHARS = 4
"""A shorter value is found inside other text by chance too often."""
_MOST_SEARCHED_CHARS = 10**9


def conceal(masks: Iterable[Mask], text: str) -> str:
    for mask in masks:
        text = apply_edits(text, mask.edits(text))
    return text


def values_hidden_by(mask: Mask, text: str) -> set[str]:
    return {value for start, end, masked in mask.edits(text) for value in values_lost(text[start:end], masked)}


def values_lost(text: str, masked: str) -> set[str]:
    """Returns the values of JSON text that masking has removed, trimmed and case-folded for comparison."""
    return {value for value in set(_values(text)) - set(_values(masked)) if value and MASKED.casefold() not in value}


def conceal_equal(text: str, values: Collection[str]) -> tuple[str, bool]:
    """Masks each value in JSON text that equals one of these. Also returns whether all of them were found."""
    found = set()
    edits = []
    for value, scalar in _scalars(text) if values else ():
        if value in values:
            found.add(value)
            edits.append(Edit(*scalar.span(), MASKED_JSON))
    return apply_edits(text, edits), len(found) == len(values)


def holds_any(text: str, values: Collection[str], unless_in: str = "") -> bool:
    """Whether JSON text holds one of the values, whole or inside a longer string, that the other text does not hold."""
    if not values:
        return False
    present, public = set(_values(text)), set(_values(unless_in))
    if not present.difference(public).isdisjoint(values):
        return True
    # Searching inside strings takes time for each pair of value and character, so it is left out for huge bodies.
    joined, joined_public = "\0".join(present - public), "\0".join(public)
    if len(values) * len(joined) > _MOST_SEARCHED_CHARS:
        return False
    return any(
        len(value) >= _SHORTEST_FRAGMENT_CHARS and value in joined and value not in joined_public for value in values
    )


def telltale_words(values: Iterable[str]) -> frozenset[str]:
    """Returns each value's longest run of ASCII letters and digits, which JSON, HTML and URLs all leave unescaped.

    For a value that has no such run, it returns the value's escapes in JSON and its own words.
    """
    words = set()
    for value in values:
        if runs := _WORD.findall(value):
            words.add(max(runs, key=len))
        else:
            words.update(_WORD.findall(json.dumps(value)), re.findall(r"\w+", value))
    return frozenset(words)


def has_telltale(text: str, words: frozenset[str]) -> bool:
    folded = re.sub(r"\\u[0-9a-f]{4}|\\[nrt]|%[0-9a-f]{2}", r" \g<0> ", text.casefold())
    return bool(words) and not (
        words.isdisjoint(_WORD.findall(folded)) and words.isdisjoint(re.findall(r"\w+", folded))
    )


def _scalars(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    for match in _SCALAR.finditer(text):
        if not match[2]:
            yield unquote(match[1]).strip().casefold() if match[1][0] == '"' else match[1], match


def _values(text: str) -> Iterator[str]:
    """Yields the strings, numbers and booleans in JSON text, and those of JSON that a string holds."""
    for value, scalar in _scalars(text):
        if value.startswith(("{", "[")) and is_json(inner := unquote(scalar[0])):
            yield from _values(inner)
        else:
            yield value
