"""What an expression reads, found from its syntax tree."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Path = tuple[str, ...]
"""Names from the root, as in ("body", "user", "id"). The empty path is the root itself."""

_CHAINS = ("subexpression", "index_expression", "pipe")
_TEXT_TESTS = ("contains", "starts_with", "ends_with")
_PROJECTIONS = ("projection", "value_projection", "filter_projection", "flatten")


class Comparison(NamedTuple):
    path: Path
    constant: Any


@dataclass
class References:
    paths: set[Path] = field(default_factory=set)
    comparisons: list[Comparison] = field(default_factory=list)
    arrays: set[Path | None] = field(default_factory=set)
    """The paths that are indexed, projected or asked for their type, and so may be meant as whole arrays."""

    @property
    def reads_body(self) -> bool:
        return any(path[:1] in ((), ("body",)) for path in self.paths)

    @property
    def reads_body_fields(self) -> bool:
        """Whether the expression takes the body for an object, and never for an array."""
        return ("body",) not in self.arrays and any(len(path) > 1 and path[0] == "body" for path in self.paths)


def references_in(tree: Any) -> References:
    found = References()
    _read(tree, (), found)
    return found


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
    if kind in _CHAINS:
        for child in children:
            current = _path_of(child, current, found)
        return current
    if kind in ("index", "slice"):
        found.paths.update([] if current is None else [current])
        found.arrays.add(current)
    elif kind in _PROJECTIONS:  # The other children see elements, which have no path.
        found.arrays.add(_read(children[0], current, found))
    elif kind != "expref":
        _note_operands(node, [_read(child, current, found) for child in children], found)
    return None


def _note_operands(node: Any, paths: list[Path | None], found: References) -> None:
    function = node["value"] if node["type"] == "function_expression" else None
    if function == "type":
        found.arrays.update(paths)
    if (node["type"] == "comparator" or function in _TEXT_TESTS) and len(paths) == 2:
        sides = zip(paths, reversed(node["children"]), strict=True)
        found.comparisons += [
            Comparison(path, other["value"]) for path, other in sides if path and other["type"] == "literal"
        ]
