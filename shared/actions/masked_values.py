"""Follows masked values to where an action has moved them, since a mask's field names only one of their places."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import quote_plus

from shared.actions.mask import MASKED, MASKED_JSON, Mask
from shared.body.spans import STRING, Edit, apply_edits, unquote
from shared.body.syntax import is_json
from shared.body.values import dump

_SCALAR = re.compile(rf"({STRING}|-?\d[\d.eE+-]*)([ \t\r\n]*:)?")
_SHORTEST_FRAGMENT_CHARS = 4
"""A shorter value is found inside other text by chance too often."""
_MOST_SEARCHES = 1_000_000


def conceal(masks: Iterable[Mask], text: str) -> str:
    for mask in masks:
        text = apply_edits(text, mask.edits(text))
    return text


def values_hidden_by(mask: Mask, text: str) -> set[str]:
    """Returns the strings and numbers that the mask would hide in JSON text, in a form that can be compared."""
    hidden = set()
    for edit in mask.edits(text):
        hidden |= set(_values(text[edit.start : edit.end])) - set(_values(edit.text))
    return {value for value in hidden if value and MASKED.casefold() not in value}


def conceal_equal(text: str, values: Collection[str]) -> tuple[str, bool]:
    """Masks each string and number that equals one of the values. Also returns whether every value was found."""
    found = set()
    edits = []
    for _, value, scalar in _scalars(text) if values else ():
        if value in values:
            found.add(value)
            edits.append(Edit(*scalar.span(), MASKED_JSON))
    return apply_edits(text, edits), len(found) == len(values)


def conceal_derived(result: str, values: Collection[str], masked_payload: str) -> str:
    """Masks the values wherever actions have copied them into a result: whole, cut short, or inside a longer text.

    A member that the masked payload holds too is no copy, and stays.
    """
    if not values:
        return result
    originals = {(key, value) for key, value, _ in _scalars(masked_payload)}
    copies = [(value, scalar) for key, value, scalar in _scalars(result) if (key, value) not in originals]
    edits = [Edit(*scalar.span(), MASKED_JSON) for value, scalar in copies if value in values]
    texts = [scalar for value, scalar in copies if value not in values and _is_fragment(value) and scalar[0][0] == '"']
    fragments = sorted(filter(_is_fragment, values), key=len, reverse=True)
    too_many = len(texts) * len(fragments) > _MOST_SEARCHES  # The search is quadratic, so all these texts are hidden.
    for scalar in texts:
        text = unquote(scalar[0])
        if (masked := MASKED if too_many else _without(text, fragments)) != text:
            edits.append(Edit(*scalar.span(), dump(masked)))
    return apply_edits(result, edits)


def conceal_in_text(text: str, values: Iterable[str]) -> str:
    """Masks the values wherever they stand in plain text, such as an answer that echoes the body."""
    fragments = {
        form.casefold()
        for value in filter(_is_fragment, values)
        for form in (value, json.dumps(value)[1:-1], quote_plus(value, errors="replace"))
    }
    return _replaced(text, sorted(fragments, key=len, reverse=True))


def _without(text: str, fragments: list[str]) -> str:
    folded = text.strip().casefold()
    if any(fragment.startswith(folded) or fragment.endswith(folded) for fragment in fragments):
        return MASKED
    return _replaced(text, fragments)


def _replaced(text: str, fragments: list[str]) -> str:
    folded = text.casefold()
    if not (present := [fragment for fragment in fragments if fragment in folded]):
        return text
    masked = re.sub("|".join(map(re.escape, present)), MASKED, text, flags=re.IGNORECASE)
    # Case folding changes a few letters, such as ß, beyond what the pattern ignores.
    rest = masked.replace(MASKED, "\0").casefold()
    return MASKED if any(fragment in rest for fragment in present) else masked


def _is_fragment(value: str) -> bool:
    return len(value) >= _SHORTEST_FRAGMENT_CHARS and value != MASKED.casefold()


def _scalars(text: str) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Yields each string and number in JSON text, with the last key before it. Strings are trimmed and case-folded."""
    key = ""
    for match in _SCALAR.finditer(text):
        if match[2]:
            key = match[1]
        else:
            yield key, unquote(match[1]).strip().casefold() if match[1][0] == '"' else match[1], match


def _values(text: str) -> Iterator[str]:
    """Yields the strings and numbers in JSON text, and those of JSON that a string holds."""
    for _, value, scalar in _scalars(text):
        if value.startswith(("{", "[")) and is_json(inner := unquote(scalar[0])):
            yield from _values(inner)
        else:
            yield value
