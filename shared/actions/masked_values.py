"""Finds masked values by what they are. A mask's field names only one of the places that an action has put them in."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from shared.actions.mask import MASKED, MASKED_JSON, Mask
from shared.body.spans import STRING, Edit, apply_edits, unquote
from shared.body.syntax import is_json
from shared.body.values import dump

_SCALAR = re.compile(rf"({STRING}|-?\d[\d.eE+-]*|true|false)([ \t\r\n]*:)?")
_MARKER = "fanpost-marker-{}"
_PART_MARKER = re.compile(_MARKER.format(r"\d+-"))
_NUMBER = re.compile(r"-?\d[\d.e+-]*")
SHORTEST_FRAGMENT_CHARS = 4
"""A shorter value is found inside other text by chance too often."""
_MOST_SEARCHED_CHARS = 10**9


def apply_masks(masks: Iterable[Mask], text: str) -> str:
    for mask in masks:
        text = apply_edits(text, mask.edits(text))
    return text


def values_hidden_by(mask: Mask, text: str) -> set[str]:
    return {value for start, end, masked in mask.edits(text) for value in values_lost(text[start:end], masked)}


def values_lost(text: str, masked: str) -> set[str]:
    """Returns the values of JSON text that masking has removed, trimmed and case-folded for comparison."""
    return {value for value in set(_values(text)) - set(_values(masked)) if value and MASKED.casefold() not in value}


def mask_moved_values(
    payload: str, context: str, values: set[str], masks: Iterable[Mask], trace: Callable[[str], set[str]] | None
) -> tuple[str, bool]:
    """Masks the places in a payload that actions took these values from, and then applies the masks.

    Also returns whether the payload is certain to be free of the values. It is not if one was cut or computed from
    others, or is part of a longer text. `trace` runs the actions on another payload, and returns its moved values.
    """
    places = {scalar.span(): value for value, scalar in _scalars(payload) if value in values} if values else {}
    counts = Counter(places.values())
    # A value such as 1 or true stands in many places by chance. Markers in those places show which one was taken.
    markers = {
        _MARKER.format(span[0]): span for span, value in places.items() if counts[value] > 1 and _is_common(value)
    }
    traced = set[str]()
    if markers and trace:
        moved = trace(apply_edits(payload, [Edit(*span, f'"{marker}"') for marker, span in markers.items()]))
        if {places[markers[each]] if each in markers else each for each in moved} == values:
            traced = {places[span] for span in markers.values()} - moved
            unused = {span for marker, span in markers.items() if marker not in moved and places[span] in traced}
            places = {span: value for span, value in places.items() if span not in unused}
    masked = apply_masks(masks, apply_edits(payload, [Edit(*span, MASKED_JSON) for span in places]))
    is_free = len(counts) == len(values) and not holds_any(masked + context, values - traced)
    # A value that was cut or computed may equal another field by chance. Then the actions still make it.
    return masked, is_free and not (values and trace and not values.isdisjoint(trace(masked)))


def parts_of(values: Collection[str], texts: Sequence[str], trace: Callable[..., set[str]]) -> set[str]:
    """Returns the values of the JSON texts that actions wrote into these. `trace` runs the actions on other texts.

    A value may stand inside another by chance, so a marker in its place has to turn up there too. Numbers are tried
    apart from strings, since a marker makes arithmetic fail.
    """
    joined, present = "\0".join(values), {each for text in texts for each in _values(text) if not _is_common(each)}
    if len(present) * len(joined) <= _MOST_SEARCHED_CHARS:
        present = {each for each in present if each in joined}
    numbers, parts = set(filter(_NUMBER.fullmatch, present)), set[str]()
    for group in filter(None, (numbers, present - numbers)):
        markers = {value: _MARKER.format(f"{index}-") for index, value in enumerate(group)}
        seen = set(_PART_MARKER.findall(" ".join(trace(*(with_values_replaced(text, markers) for text in texts)))))
        parts |= {value for value, marker in markers.items() if marker in seen}
    return parts


def with_values_replaced(text: str, new_values: Mapping[str, str]) -> str:
    """Also replaces the values of JSON that a string holds."""
    edits = []
    for value, scalar in _scalars(text) if new_values else ():
        new = new_values.get(value)
        if not new and value.startswith(("{", "[")) and is_json(inner := unquote(scalar[0])):
            new = changed if (changed := with_values_replaced(inner, new_values)) != inner else None
        edits += [Edit(*scalar.span(), dump(new))] if new else []
    return apply_edits(text, edits)


def _is_common(value: str) -> bool:
    return len(value) < SHORTEST_FRAGMENT_CHARS or value in ("true", "false")


def holds_any(text: str, values: Collection[str], unless_in: str = "") -> bool:
    """Whether JSON text holds one of the values, whole or inside a longer string, that the other text does not hold."""
    if not values:
        return False
    present, public = set(_values(text)), set(_values(unless_in))
    if not present.difference(public).isdisjoint(values):
        return True
    # Searching inside strings takes time for each pair of value and character, so a huge body counts as a hit.
    joined, joined_public = "\0".join(present - public), "\0".join(public)
    if len(values) * len(joined) > _MOST_SEARCHED_CHARS:
        return True
    return any(
        len(value) >= SHORTEST_FRAGMENT_CHARS and value in joined and value not in joined_public for value in values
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
