"""Finds fields by dotted path. A path starts at the root, passes through arrays, and matches keys that hold dots."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any

from shared.body.spans import value_end, value_start, visit_children

Paths = frozenset[str]


def paths_of(fields: Iterable[str]) -> Paths:
    """Returns each field as written, and also with the brackets of `items[*].sku` or `items[0].sku` resolved."""
    written = {field.removeprefix("$.") for field in fields}
    dotted = {re.sub(r"\[(\d+)]", r".\1", re.sub(r"\[\*?]", "", path)).lstrip(".") for path in written}
    return frozenset(written | dotted)


def below(paths: Collection[str], key: str) -> Paths:
    """Returns the remainder of each path that leads through this key."""
    prefix = key + "."
    return frozenset([path[len(prefix) :] for path in paths if path.startswith(prefix)])


def find_spans(text: str, paths: Paths) -> list[tuple[int, int]]:
    """Returns where the values at these paths lie in JSON text."""
    spans: list[tuple[int, int]] = []

    def descend(start: int, paths: Paths) -> int:
        if not paths or text[start] not in "{[":
            return value_end(text, start)
        passing = paths if text[start] == "[" else frozenset()
        if passing and not _names_an_index(paths):
            return visit_children(text, start, lambda _, element: descend(element, paths))

        def visit(key: str, child: int) -> int:
            end = descend(child, below(paths, key) | passing)
            if key in paths:
                spans.append((child, end))
            return end

        return visit_children(text, start, visit)

    if paths:
        descend(value_start(text), paths)
    return spans


def find_values(value: Any, paths: Paths) -> Iterator[Any]:
    """Yields the values at a field's paths, and None for each array element, or whole body, that lacks the field."""
    if isinstance(value, list):
        indexed = {str(index): value[index] for path in paths if 0 <= (index := _index(path)) < len(value)}
        if value and not indexed:
            for element in value:
                yield from find_values(element, paths)
            return
        value = indexed
    found = []
    if isinstance(value, dict):
        for path in sorted(paths):
            if path in value:
                found.append([value[path]])
            for dot in re.finditer(r"\.", path):
                if (key := path[: dot.start()]) in value:
                    found.append(list(find_values(value[key], frozenset([path[dot.end() :]]))))  # noqa: PERF401
    yield from min(found, key=lambda values: values.count(None), default=[None])


@lru_cache(1024)
def _names_an_index(paths: Paths) -> bool:
    return any(_index(path) >= 0 for path in paths)


def _index(path: str) -> int:
    first = path.partition(".")[0]
    return int(first) if first.isdecimal() else -1
