"""Finds where values lie in valid JSON text, so that an edit replaces those characters and no others."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'

_SPACE = re.compile(r"[ \t\r\n]*")
_KEY = re.compile(rf"({STRING})[ \t\r\n]*:[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*,?[ \t\r\n]*")
# This decoder finds where a value ends. Its hooks discard what they parse, so it needs little memory.
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len, object_hook=len)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    assert match
    return match.end()


def value_start(text: str, position: int = 0) -> int:
    return _after(_SPACE, text, position)


def value_end(text: str, start: int) -> int:
    return _SKIPPER.raw_decode(text, start)[1]


def unquote(token: str) -> str:
    return json.loads(token) if "\\" in token else token[1:-1]


def visit_children(text: str, start: int, visit: Callable[[str, int], int]) -> int:
    """Calls `visit(key, start)`, which returns where that child ends, for each child of an object or array.

    An element's key is its index. Returns where the container ends.
    """
    is_object = text[start] == "{"
    position, index = value_start(text, start + 1), 0
    while text[position] not in "]}":
        if is_object and (member := _KEY.match(text, position)):
            key, position = unquote(member[1]), member.end()
        else:
            key, index = str(index), index + 1
        position = _after(_SEPARATOR, text, visit(key, position))
    return position + 1


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Returns the text with the edits applied. An edit that lies inside another is dropped."""
    pieces: list[str] = []
    position = 0
    for start, end, replacement in sorted(edits):
        if start >= position:
            pieces += (text[position:start], replacement)
            position = end
    return "".join([*pieces, text[position:]]) if pieces else text


def keep_elements(text: str, indexes: Iterable[int]) -> str:
    """Returns an array with only these elements, each as it was written. Any other value is returned as it is."""
    if text[value_start(text)] != "[":
        return text
    wanted, kept = set(map(str, indexes)), []

    def visit(index: str, start: int) -> int:
        end = value_end(text, start)
        if index in wanted:
            kept.append(text[start:end])
        return end

    visit_children(text, value_start(text), visit)
    return f"[{','.join(kept)}]"
