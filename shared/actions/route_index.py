"""Finds the few routes that may want a job, so that the others cost it nothing.

It may find too many, since each is checked afterwards, but never too few.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from shared.actions.base import Draft
from shared.actions.route import Route
from shared.body.values import dump
from shared.expressions.analysis import equalities, references
from shared.expressions.arithmetic import is_number
from shared.expressions.evaluation import evaluate
from shared.expressions.references import Path

_FieldKey = tuple[Path, Hashable]


class _ByValue:
    """Routes, as their places in the plan, by the constants that their `when` compares fields with."""

    __slots__ = ("fields", "others")

    def __init__(self) -> None:
        self.fields: dict[Path, dict[Hashable, list[int]]] = {}
        self.others: list[int] = []

    def add(self, place: int, keys: list[_FieldKey]) -> None:
        if not keys:
            self.others.append(place)
        for path, key in keys:
            self.fields.setdefault(path, {}).setdefault(key, []).append(place)

    def find(self, draft: Draft) -> Iterator[int]:
        yield from self.others
        for path, places in self.fields.items():
            for key in set(map(_key, _values(path, draft.scope))):
                yield from places.get(key, ())

    @property
    def width(self) -> int:
        return len(self.others) + sum(max(map(len, places.values())) for places in self.fields.values())


class _ByPart:
    """Routes by the text that their patterns begin with, or else by the text that they end with."""

    def __init__(self, *, is_end: bool) -> None:
        self._is_end, self._lengths = is_end, set[int]()
        self.groups: defaultdict[str, _ByValue] = defaultdict(_ByValue)

    def group(self, part: str) -> _ByValue:
        self._lengths.add(len(part))
        return self.groups[part]

    def find(self, event_type: str) -> Iterator[_ByValue]:
        for length in self._lengths:
            if group := self.groups.get(event_type[-length:] if self._is_end else event_type[:length]):
                yield group


class RouteIndex:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes, self._any_type = routes, _ByValue()
        self._by_name: defaultdict[str, _ByValue] = defaultdict(_ByValue)
        self._by_start, self._by_end = _ByPart(is_end=False), _ByPart(is_end=True)
        for place, (route, keys) in enumerate(zip(routes, _rarest_keys(routes), strict=True)):
            for group in {self._group(each) for each in route.event_types or ("*",)}:
                group.add(place, keys)
        self._finds_all = len(self._any_type.others) == len(routes)
        self._divides_batches = any(each.batch_type_path for each in routes)
        kinds = (self._by_name, self._by_start.groups, self._by_end.groups)
        self.width = self._any_type.width + sum(
            max((each.width for each in kind.values()), default=0) for kind in kinds
        )
        """About the most routes that one job finds."""
        self.body_conditions = min(self.width, sum(references(each.when).reads_body for each in routes if each.when))
        """About the most conditions on the body that one job is checked against."""

    def find(self, draft: Draft) -> Sequence[Route]:
        """Returns them in the plan's order."""
        if self._finds_all or (self._divides_batches and not draft.event_type):
            return self._routes
        groups = [self._any_type]
        if event_type := draft.event_type:
            groups += filter(None, [self._by_name.get(event_type)])
            groups += [*self._by_start.find(event_type), *self._by_end.find(event_type)]
        return [self._routes[place] for place in sorted({place for group in groups for place in group.find(draft)})]

    def _group(self, pattern: str) -> _ByValue:
        start, *rest = pattern.split("*")
        if not rest:
            return self._by_name[pattern]
        return self._by_start.group(start) if start else self._by_end.group(rest[-1]) if rest[-1] else self._any_type


def _rarest_keys(routes: Sequence[Route]) -> Iterator[list[_FieldKey]]:
    """Of a condition's comparisons, each route is filed under those that the fewest other routes share."""
    choices = [
        [[(path, _key(constant)) for path, constant in each] for each in equalities(route.when)] if route.when else []
        for route in routes
    ]
    counts = Counter(key for options in choices for keys in options for key in keys)
    return (min(options, key=lambda keys: sum(map(counts.__getitem__, keys)), default=[]) for options in choices)


def _values(path: Path, scope: dict[str, Any]) -> list[Any]:
    """A condition may be tried on each element of an array."""
    field = ".".join(map(dump, path))
    values = [evaluate(field, scope)]
    if path[0] == "body" and isinstance(body := scope["body"], list):
        values += [evaluate(field, scope | {"body": element}) for element in body]
    return values


def _key(value: Any) -> Hashable:
    """Values that compare as equal have equal keys."""
    if not is_number(value):
        return type(value) if isinstance(value, list | dict) else value
    try:
        return Decimal(dump(value))
    except (ArithmeticError, TypeError):  # The exponent is too large for a decimal.
        return float(value)
