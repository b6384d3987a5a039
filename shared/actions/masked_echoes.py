"""Recognises a subscriber's answer that repeats a masked value, even if it is reformatted or cut."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

from shared.actions.masked_values import SHORTEST_FRAGMENT_CHARS

_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_FRAGMENT_CHARS = 6


def fragments_of(values: Iterable[str]) -> frozenset[str]:
    """Returns pieces of the values' letters and digits, at least one of which an echo holds."""
    pieces = set[str]()
    for value in values:
        letters = "".join(_WORD.findall(value))
        last = max(0, len(letters) - _FRAGMENT_CHARS)
        pieces.update(letters[start : start + _FRAGMENT_CHARS] for start in (*range(0, last, _FRAGMENT_CHARS), last))
    return frozenset(pieces - {""})


def holds_fragment(text: str, fragments: frozenset[str]) -> bool:
    """A short fragment counts only as a whole word. The text may be escaped as in JSON, HTML or a URL."""
    if not fragments:
        return False
    unescaped = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    words = _WORD.findall(f"{text} {html.unescape(unquote_plus(unescaped))}".casefold())
    letters, lengths = "".join(words), range(SHORTEST_FRAGMENT_CHARS, _FRAGMENT_CHARS + 1)
    pieces = (letters[start : start + length] for length in lengths for start in range(len(letters) - length + 1))
    return not (fragments.isdisjoint(words) and fragments.isdisjoint(pieces))
