"""What an expression or a template reads, what it compares that with, and where it puts it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ROOTS = ("body", "headers", "query", "eventType")
ANY_NAME = "*"
"""In the path of a flow, it stands for a name that only the webhook tells."""

Path = tuple[str, ...]
"""Names from the root, as in ("body", "user", "id"). The empty path is the root itself."""


def header_name(spelling: str) -> str:
    """Returns the header that an expression means by `X-GitHub-Event` or `x_github_event`."""
    return spelling.lower().replace("_", "-")


def find_header(headers: Mapping[str, str], spelling: str, default: Any = None) -> Any:
    """A header whose own name has an underscore comes before the one with a hyphen in its place."""
    return headers.get(spelling.lower(), headers.get(header_name(spelling), default))


class Comparison(NamedTuple):
    path: Path
    constant: Any


class Flow(NamedTuple):
    """A value that an action takes into its result. Both paths pass through arrays, as a mask's do."""

    source: Path
    target: Path
    is_whole: bool = True
    """False if a template cuts the value, or calculates with it."""


@dataclass
class References:
    paths: set[Path] = field(default_factory=set)
    comparisons: list[Comparison] = field(default_factory=list)
    arrays: set[Path | None] = field(default_factory=set)
    """The paths that are indexed, projected or asked for their type, and so may be meant as whole arrays."""
    operands: set[Path] = field(default_factory=set)
    """The paths that arithmetic is done on, which must therefore be numbers."""

    @property
    def reads_body(self) -> bool:
        return any(path[:1] in ((), ("body",)) for path in self.paths)

    @property
    def reads_body_fields(self) -> bool:
        """Whether the expression takes the body for an object, and never for an array."""
        return ("body",) not in self.arrays and any(len(path) > 1 and path[0] == "body" for path in self.paths)
