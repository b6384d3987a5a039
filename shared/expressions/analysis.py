"""Finds what an expression reads and compares, without evaluating it."""

from __future__ import annotations

from functools import lru_cache
from itertools import islice, product
from typing import Any

from shared.expressions.parser import CACHED_EXPRESSIONS, CHAINS, PROJECTIONS, syntax_tree
from shared.expressions.references import Comparison, Path, References

_TEXT_TESTS = ("contains", "starts_with", "ends_with")
_TEXT_EDITS = ("lower", "upper", "trim", "trim_left", "trim_right")
_MOST_EQUALITIES = 4


@lru_cache(CACHED_EXPRESSIONS)
def references(expression: str) -> References:
    found = References()
    _read(syntax_tree(expression), (), found)
    return found


def equalities(condition: str) -> list[list[Comparison]]:
    """Returns lists of fields with constants. The condition is false, and cannot fail, unless each has an equal one."""
    return _equalities(syntax_tree(condition))


def _equalities(node: Any) -> list[list[Comparison]]:
    kind, children = node["type"], node["children"]
    if kind == "and_expression":
        return _equalities(children[0]) + (_equalities(children[1]) if _cannot_fail(children[0]) else [])
    if kind == "or_expression":
        pairs = product(*map(_equalities, children))
        return [left + right for left, right in islice(pairs, _MOST_EQUALITIES)]
    if kind == "comparator" and node["value"] == "eq":
        for field, constant in (children, children[::-1]):
            if constant["type"] == "literal" and _is_plain_path(field) and (path := _path_of(field, (), References())):
                return [[Comparison(path, constant["value"])]]
    return []


def _cannot_fail(node: Any) -> bool:
    kind = node["type"]
    if kind in ("and_expression", "or_expression", "not_expression") or (
        kind == "comparator" and node["value"] in ("eq", "ne")
    ):
        return all(map(_cannot_fail, node["children"]))
    return kind == "literal" or _is_plain_path(node)


def _is_plain_path(node: Any) -> bool:
    return node["type"] == "field" or (node["type"] == "subexpression" and all(map(_is_plain_path, node["children"])))


def _read(node: Any, current: Path | None, found: References) -> Path | None:
    """Notes that the node's value is used, and returns its path if it has one."""
    if (path := _path_of(node, current, found)) is not None:
        found.paths.add(path)
    return path


def _path_of(node: Any, current: Path | None, found: References) -> Path | None:
    """Returns None for a value that is computed. `current` is the path of what the node is applied to."""
    kind, children = node["type"], node["children"]
    if kind == "field":
        return None if current is None else (*current, node["value"])
    if kind in ("current", "identity"):
        return current
    if kind in CHAINS:
        for child in children:
            current = _path_of(child, current, found)
        return current
    if kind in ("index", "slice"):
        found.paths.update([] if current is None else [current])
        found.arrays.add(current)
    elif kind in PROJECTIONS:  # The other children are applied to elements, which have no path.
        found.arrays.add(_read(children[0], current, found))
    elif kind != "expref":
        _note_operands(node, [_read(child, current, found) for child in children], current, found)
    return None


def _note_operands(node: Any, paths: list[Path | None], current: Path | None, found: References) -> None:
    function = node["value"] if node["type"] == "function_expression" else None
    if node["type"] == "arithmetic":
        found.operands.update(filter(None, paths))
    if function == "type":
        found.arrays.update(paths)
    if (node["type"] == "comparator" or function in _TEXT_TESTS) and len(paths) == 2:
        # A text is still compared after a change of its case.
        paths = [path or _edited_path(child, current) for path, child in zip(paths, node["children"], strict=True)]
        sides = zip(paths, reversed(node["children"]), strict=True)
        found.comparisons += [
            Comparison(path, other["value"]) for path, other in sides if path and other["type"] == "literal"
        ]


def _edited_path(node: Any, current: Path | None) -> Path | None:
    if node["type"] != "function_expression" or node["value"] not in _TEXT_EDITS or not node["children"]:
        return None
    text = node["children"][0]
    if text["type"] == "or_expression":
        text = text["children"][0]
    return _path_of(text, current, References()) if _is_plain_path(text) else _edited_path(text, current)
