"""Parses a mask's fields. A field that can be read in several ways means all of them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

Path = tuple[str, ...]
"""Normalized names from the root. A name may hold `*`, and the name `**` stands for any number of levels."""
Paths = frozenset[Path]

ANY_DEPTH = "**"
_NORMAL_FORM = str.maketrans("[", ".", "]-_ \u200b\ufeff")
_QUOTES = re.compile("[\"'`\u2018\u2019\u201c\u201d]")


def _normalize(key: str) -> str:
    return unicodedata.normalize("NFKC", key).casefold().translate(_NORMAL_FORM).rstrip(".") or key


_normalize_short = lru_cache(4096)(_normalize)


def normalize(key: str) -> str:
    """Returns one spelling for apiKey, api_key and API-KEY, and one for user[key] and user.key."""
    return _normalize_short(key) if len(key) < 100 else _normalize(key)


def read_fields(fields: Iterable[str]) -> tuple[frozenset[str], Paths]:
    """Returns the bare names, which match at every depth, and the paths."""
    names, paths = set[str](), set[Path]()
    for reading in (each for field in fields for each in _readings(field)):
        rooted = reading.startswith(("$.", "$[", "[*]", "[]")) and not reading.startswith("$..")
        text = re.sub(r"^\$(?=[.[])|\[\*?]", "", reading)
        path = tuple(filter(None, normalize(text).split(".")))
        if len(path) == 1 and not rooted:
            if "*" in path[0]:
                paths.add((ANY_DEPTH, *path))
            else:
                names.add(path[0])
        elif text.startswith(("..", "*.")) and len(path) > 1:
            paths.add((ANY_DEPTH, *path[text.startswith("*.") :]))
        elif path:
            paths.add(path)
    return frozenset(names), frozenset(paths)


def _readings(field: str) -> Iterator[str]:
    """Yields the field as written, and also read as a list, a quoted name, a JSON Pointer or `a..b`."""
    yield field
    for item in filter(None, map(str.strip, re.split(r"[,;\r\n\t]", field))):
        unquoted = _QUOTES.sub("", item).removeprefix("- ").removeprefix("${").strip("{}: ")
        yield unquoted
        yield re.sub(r"(?<=\w)\.\.(?=\w)", f".{ANY_DEPTH}.", unquoted)
        if "//" not in unquoted:
            yield re.sub("/|->", ".", f"${unquoted}" if unquoted.startswith("/") else unquoted)


def _after(paths: Paths, key: str) -> Paths:
    for name in filter(None, normalize(key).split(".")):
        if () in paths or not paths:
            break
        # An index in a flattened key, as in items[0][sku], is passed through like an array.
        rest = set(paths) if name.isdecimal() else {path for path in paths if path[0] == ANY_DEPTH}
        for path in paths:
            head, *tail = path[1:] if path[0] == ANY_DEPTH and path[1:] else path
            if head == name or ("*" in head and fnmatchcase(name, head)):
                rest.add(tuple(tail))
        paths = frozenset(rest)
    return paths


_after_short = lru_cache(4096)(_after)


def after(paths: Paths, key: str) -> Paths:
    """Returns what is left of the paths that lead through a key. The empty path means that the key is hidden."""
    return _after_short(paths, key) if len(key) < 100 else _after(paths, key)


@lru_cache(1024)
def name_an_index(paths: Paths) -> bool:
    return any(path[0].isdecimal() or (path[0] != ANY_DEPTH and "*" in path[0]) for path in paths)
