"""Tells whether a JSON Schema can reach a part of itself from inside that part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")


def is_recursive(schema: dict[str, Any]) -> bool:
    """A reference that is not a plain JSON Pointer from the root is not followed, and counts as recursive."""
    needs: defaultdict[str, set[str]] = defaultdict(set)
    has_reference = has_inner_id = False
    for pointer, key, value in _members(schema, "#"):
        if isinstance(value, dict | list):
            needs[pointer].add(_child(pointer, key))
        elif key in _KEYWORDS and isinstance(value, str):
            if key != "$ref" or not (value == "#" or value.startswith("#/")):
                return True
            needs[pointer].add(unquote(value))
            has_reference = True
        has_inner_id |= key in ("$id", "id") and isinstance(value, str) and pointer != "#"
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        return True
    return has_reference and has_inner_id  # Below an id, a pointer starts from that part.


def _members(value: dict[str, Any] | list[Any], pointer: str) -> Iterator[tuple[str, str, Any]]:
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield pointer, str(key), member
        if isinstance(member, dict | list):
            yield from _members(member, _child(pointer, str(key)))


def _child(pointer: str, key: str) -> str:
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
