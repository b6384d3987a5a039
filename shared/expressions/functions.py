"""The functions of expressions: the library's, those of JMESPath Community, and parse_json().

The library registers each `_func_*` method that has a signature, and tells a value's type by the name of its class.
"""

from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR
from math import isfinite
from typing import Any

from jmespath import functions

from shared.body.values import ExactNumber, dump, parse
from shared.expressions import text_functions
from shared.expressions.arithmetic import calculate, rounded, total
from shared.expressions.work_limit import ExpressionFailed, spend_on_text, weighed

# The library tells numbers by their class's name. Under any other, abs() and sort() would refuse a body's numbers.
ExactNumber.__name__ = "float"

_ANY: Any = {"types": []}
_STRING: Any = {"types": ["string"]}
_NUMBER: Any = {"types": ["number"]}
_NUMBERS: Any = {"types": ["array-number"]}
_ARRAY: Any = {"types": ["array"]}
_OPTIONAL_STRING: Any = _STRING | {"optional": True}
_OPTIONAL_NUMBER: Any = _NUMBER | {"optional": True}
_CONSTANT_TIME = frozenset(["length", "type", "not_null", "to_array", "map"])
"""These do not go through their arguments. The interpreter counts the work of the expression that map() applies."""


class Functions(functions.Functions):
    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        """The number of arguments was checked when the expression was saved."""
        entry: Any = self.FUNCTION_TABLE[function_name]
        if function_name not in _CONSTANT_TIME:
            for argument in resolved_args:
                weighed(argument)
        signature = entry["signature"][: len(resolved_args)]
        self._type_check(resolved_args, signature, function_name)  # type: ignore[attr-defined]
        return entry["function"](self, *resolved_args)

    # The library's versions of the next seven round numbers.

    @functions.signature(_ANY)
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else dump(value)

    @functions.signature(_ANY)
    def _func_to_number(self, value: Any) -> Any:
        return text_functions.to_number(value)

    @functions.signature(_NUMBERS)
    def _func_sum(self, numbers: list[Any]) -> Any:
        return _shortest(total(numbers))

    @functions.signature(_NUMBERS)
    def _func_avg(self, numbers: list[Any]) -> Any:
        if not numbers:
            return None
        mean = calculate("/", whole := total(numbers), len(numbers))
        is_endless = calculate("*", mean, len(numbers)) != whole
        return float(mean) if is_endless or mean == float(mean) else mean

    @functions.signature(_NUMBER)
    def _func_abs(self, number: Any) -> Any:
        return _shortest(parse(dump(number).removeprefix("-")))

    @functions.signature(_NUMBER)
    def _func_floor(self, number: Any) -> Any:
        return rounded(number, 0, ROUND_FLOOR)

    @functions.signature(_NUMBER)
    def _func_ceil(self, number: Any) -> Any:
        return rounded(number, 0, ROUND_CEILING)

    @functions.signature(_STRING, {"types": ["array-string"]})
    def _func_join(self, separator: str, texts: list[str]) -> str:
        return text_functions.join(separator, texts)

    @functions.signature(_STRING)
    def _func_parse_json(self, text: str) -> Any:
        return text_functions.parse_json(text)

    @functions.signature(_STRING)
    def _func_lower(self, text: str) -> str:
        return text.lower()

    @functions.signature(_STRING)
    def _func_upper(self, text: str) -> str:
        return text.upper()

    @functions.signature(_STRING, _OPTIONAL_STRING)
    def _func_trim(self, text: str, chars: str = "") -> str:
        return text_functions.trim(text, chars)

    @functions.signature(_STRING, _OPTIONAL_STRING)
    def _func_trim_left(self, text: str, chars: str = "") -> str:
        return text_functions.trim(text, chars, right=False)

    @functions.signature(_STRING, _OPTIONAL_STRING)
    def _func_trim_right(self, text: str, chars: str = "") -> str:
        return text_functions.trim(text, chars, left=False)

    @functions.signature(_STRING, _STRING, _OPTIONAL_NUMBER)
    def _func_split(self, text: str, separator: str, count: float | None = None) -> list[str]:
        return text_functions.split(text, separator, -1 if count is None else _count("split", count))

    @functions.signature(_STRING, _STRING, _STRING, _OPTIONAL_NUMBER)
    def _func_replace(self, text: str, old: str, new: str, count: float | None = None) -> str:
        return text_functions.replace(text, old, new, -1 if count is None else _count("replace", count))

    @functions.signature(_STRING, _NUMBER, _OPTIONAL_STRING)
    def _func_pad_left(self, text: str, width: float, character: str = " ") -> str:
        return _padding("pad_left", text, width, character) + text

    @functions.signature(_STRING, _NUMBER, _OPTIONAL_STRING)
    def _func_pad_right(self, text: str, width: float, character: str = " ") -> str:
        return text + _padding("pad_right", text, width, character)

    @functions.signature(_STRING, _STRING, _OPTIONAL_NUMBER, _OPTIONAL_NUMBER)
    def _func_find_first(self, text: str, sought: str, *span: float) -> int | None:
        index = text.find(sought, *(_whole("find_first", each) for each in span))
        return index if sought and index >= 0 else None

    @functions.signature(_STRING, _STRING, _OPTIONAL_NUMBER, _OPTIONAL_NUMBER)
    def _func_find_last(self, text: str, sought: str, *span: float) -> int | None:
        text_functions.spend_on_search(text, sought)
        index = text.rfind(sought, *(_whole("find_last", each) for each in span))
        return index if sought and index >= 0 else None

    @functions.signature({"types": ["object"]})
    def _func_items(self, value: dict[str, Any]) -> list[list[Any]]:
        return [list(item) for item in value.items()]

    @functions.signature(_ARRAY)
    def _func_from_items(self, items: list[Any]) -> dict[str, Any]:
        if not all(isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) for item in items):
            raise ExpressionFailed("from_items() needs pairs of a string and a value.")
        return dict(items)

    @functions.signature(_ARRAY | {"variadic": True})
    def _func_zip(self, *arrays: list[Any]) -> list[list[Any]]:
        return [list(row) for row in zip(*arrays, strict=False)]

    @functions.signature(_ARRAY, {"types": ["expref"]})
    def _func_group_by(self, elements: list[Any], key: Any) -> dict[str, list[Any]]:
        groups: dict[str, list[Any]] = {}
        for element in elements:
            if isinstance(name := key.visit(key.expression, element), str):
                groups.setdefault(name, []).append(element)
            elif name is not None:
                raise ExpressionFailed("group_by() needs keys that are strings.")
        return groups


def _shortest(number: Any) -> Any:
    """Returns a fraction without trailing zeros, as the library writes it, unless that would round it."""
    return float(number) if isinstance(number, float) and number == float(number) and isfinite(number) else number


def _whole(function: str, number: float) -> int:
    if isinstance(number, float) and not number.is_integer():
        raise ExpressionFailed(f"{function}() needs a whole number.")
    return int(number)


def _count(function: str, number: float) -> int:
    if number < 0:
        raise ExpressionFailed(f"{function}() needs a number that is not negative.")
    return _whole(function, number)


def _padding(function: str, text: str, width: float, character: str) -> str:
    if len(character) != 1:
        raise ExpressionFailed(f"{function}() pads with exactly one character.")
    missing = max(0, _count(function, width) - len(text))
    spend_on_text(missing)
    return character * missing
