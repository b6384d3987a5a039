"""The filters, tests, functions and methods of templates.

Jinja's own are used where they fit. The others are written here, because Jinja's round numbers, write Python's `None`
and `True`, or can build a text of any size.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP
from functools import wraps
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, Undefined, pass_environment
from jinja2.filters import FILTERS as JINJA_FILTERS
from jinja2.filters import do_indent, do_last, do_striptags, do_title, do_wordcount, make_attrgetter, sync_do_first
from jinja2.tests import TESTS as JINJA_TESTS
from jinja2.utils import Namespace

from shared.actions.templating.formats import url_encoded
from shared.actions.templating.text import JsonText, UrlText, as_json, as_text, present
from shared.body.spans import STRING
from shared.expressions import text_functions
from shared.expressions.arithmetic import calculate, is_number, rounded, total
from shared.expressions.work_limit import CHARS_PER_STEP, ExpressionFailed, spend, spend_on_text, weighed

Function = Callable[..., Any]

_ROUNDINGS = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}
_PLACEHOLDER = re.compile(r"%(?:(%)|(-?)(0?)(\d{0,3})(?:\.(\d{1,3}))?([sdif]))?")
_JSON_TOKEN = re.compile(rf"{STRING}|\[]|{{}}|[][{{}},:]")
_CONTAINERS = (list, tuple, dict)
_MAX_RANGE = 100_000
_STEPS_PER_CALL = 2
_STEPS_PER_ELEMENT = 2
_WORD_CHARS_PER_STEP = 4


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Unlike Jinja's, it replaces null too, since senders use null and absence alike."""
    return default_value if value is None or isinstance(value, Undefined) or (boolean and not value) else value


def _tojson(value: Any, indent: int | None = None) -> JsonText:
    text, depth = as_json(value), 0

    def laid_out(token: re.Match[str]) -> str:
        nonlocal depth
        if len(token[0]) > 1 or token[0] == ":":
            return ": " if token[0] == ":" else token[0]
        depth += (token[0] in "[{") - (token[0] in "]}")
        spend_on_text(width := depth * (indent or 0))
        return f"\n{' ' * width}{token[0]}" if token[0] in "]}" else f"{token[0]}\n{' ' * width}"

    spend(len(text) / _WORD_CHARS_PER_STEP if indent else 0)
    return JsonText(_JSON_TOKEN.sub(laid_out, text) if indent else text)


def _lower(value: Any) -> str:
    """Jinja's users write `flag | lower` to turn Python's True into JSON."""
    return JsonText(as_json(value)) if isinstance(value, bool) else as_text(value).lower()


def _escape(value: Any) -> str:
    return html.escape(as_text(value))


def _urlencode(value: Any) -> UrlText:
    if isinstance(value, dict):
        return UrlText("&".join(f"{url_encoded(key)}={url_encoded(as_text(each))}" for key, each in value.items()))
    return UrlText(url_encoded(as_text(value)).replace("+", quote(" ")))


@pass_environment
def _join(environment: Environment, value: Any, d: str = "", attribute: str | None = None) -> str:
    return text_functions.join(d, [as_text(each) for each in _attributes(environment, value, attribute)])


@pass_environment
def _joined(environment: Environment, value: Any, d: str = "", attribute: str | None = None) -> list[Any]:
    return _attributes(environment, value, attribute)


@pass_environment
def _sum(environment: Environment, value: Any, attribute: str | None = None, start: Any = 0) -> Any:
    return total([start, *map(present, _attributes(environment, value, attribute))])


def _attributes(environment: Environment, elements: Any, attribute: str | None) -> list[Any]:
    return list(elements if attribute is None else map(make_attrgetter(environment, attribute), elements))


def _truncate(value: Any, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 0) -> str:
    """Jinja's default leeway lets a text exceed the length by five characters, which a receiver's limit does not."""
    if len(text := as_text(value)) <= length + leeway:
        return str(text)
    cut = text[: max(0, length - len(end))]
    return ((cut if killwords else cut.rsplit(" ", 1)[0]) + end)[:length]


def _replace(value: Any, old: Any, new: Any, count: int = -1) -> str:
    return text_functions.replace(as_text(value), as_text(old), as_text(new), count)


def _split(value: Any, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    return text_functions.split(as_text(value), sep, maxsplit)


def _indent(value: Any, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    lines = len((text := as_text(value)).splitlines()) + 1
    spend_on_text(len(text) + lines * max(0, len(width) if isinstance(width, str) else width))
    return do_indent(text, width, first, blank)


def _striptags(value: Any) -> str:
    text = as_text(value)
    # Jinja copies the text once for each tag.
    spend(len(text) * text.count("<") / 1000 + len(text) / _WORD_CHARS_PER_STEP)
    return do_striptags(text)


def _by_word(function: Callable[[str], Any]) -> Function:
    def apply(value: Any) -> Any:
        spend(len(text := as_text(value)) / _WORD_CHARS_PER_STEP)
        return function(text)

    return apply


def _float(value: Any, default: Any = None) -> Any:
    """Jinja's gives 0 for what is no number."""
    number = text_functions.to_number(value)
    if number is None and default is None:
        present(value)
        raise ExpressionFailed("it needs a number, but got something else.")
    return default if number is None else number


def _int(value: Any, default: Any = None) -> Any:
    return rounded(_float(value, default), 0, ROUND_DOWN)


def _round(value: Any, precision: int = 0, method: str = "common") -> Any:
    return rounded(_float(value), precision, _ROUNDINGS[method])


def _abs(value: Any) -> Any:
    return calculate("-", 0, value) if as_json(value).startswith("-") else calculate("+", 0, value)


def format_text(pattern: str, *values: Any) -> str:
    """Fills %s, %d and %f as printf does, without turning a number into a float."""
    rest = list(reversed(values))

    def fill(placeholder: re.Match[str]) -> str:
        percent, left, zero, width, places, kind = placeholder.groups()
        if percent:
            return "%"
        if not kind or not rest:
            raise ExpressionFailed("a format takes %s, %d, %f and %%, and needs a value for each.")
        if kind == "s":
            text = as_text(rest.pop())[: int(places) if places else None]
        else:
            text = as_json(_round(rest.pop(), int(places or 6)) if kind == "f" else _int(rest.pop()))
        spend_on_text(size := int(width or 0))
        return text.ljust(size) if left else text.zfill(size) if zero else text.rjust(size)

    spend(pattern.count("%"))
    text = _PLACEHOLDER.sub(fill, pattern)
    if rest:
        raise ExpressionFailed("a format has more values than places for them.")
    return text


def _range(*bounds: int) -> list[int]:
    if len(numbers := range(*bounds)) > _MAX_RANGE:
        raise ExpressionFailed(f"range() gives at most {_MAX_RANGE:,} numbers.")
    spend(len(numbers) * (1 + max(each.bit_length() for each in bounds) // 64) / 16)
    return list(numbers)


def _paid(function: Function, *, steps_per_element: int = 0, keeps_absence: bool = True) -> Function:
    """With `keeps_absence`, the result for an absent field is absent too, so that it can get a default or be tested.

    `wraps` copies the mark by which Jinja knows to pass its environment first.
    """
    index = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if keeps_absence and isinstance(args[index], Undefined):
            return args[index]
        steps: float = _STEPS_PER_CALL
        for each in (*args, *kwargs.values()) if kwargs else args:
            if isinstance(each, str):
                steps += len(each) * (steps_per_element + 1 / CHARS_PER_STEP)
            elif isinstance(each, _CONTAINERS):
                steps += steps_per_element * len(weighed(each))
            elif steps_per_element:  # Jinja's filters take an absent array for an empty one.
                present(each)
        spend(steps)
        result = function(*args, **kwargs)
        return list(result) if type(result) is not str and isinstance(result, Iterator) else result

    return call


def _of_present(function: Function) -> Function:
    return lambda value: value if isinstance(value, Undefined) else function(value)


def _end(function: Function) -> Function:
    """For `first` and `last`."""

    @pass_environment
    def call(environment: Environment, value: Any) -> Any:
        return value if value is None or isinstance(value, Undefined) else function(environment, value)

    return call


class _Nothing:
    """Is neither less nor greater than any value, and contains none."""

    def __contains__(self, other: Any) -> bool:
        return False

    __lt__ = __le__ = __gt__ = __ge__ = __contains__


def comparable(value: Any) -> Any:
    """Makes <, > and `in` false for null and for an absent field."""
    return _Nothing() if value is None or isinstance(value, Undefined) else value


def _ordering(test: Function) -> Function:
    return lambda value, other: test(comparable(value), comparable(other))


def _jinjas(table: dict[str, Any], names: str) -> dict[str, Function]:
    return {name: table[name] for name in names.split()}


_SCALAR_FILTERS: dict[str, Function] = {
    "abs": _abs,
    "capitalize": lambda value: as_text(value).capitalize(),
    "e": _escape,
    "escape": _escape,
    "float": _float,
    "format": format_text,
    "indent": _indent,
    "int": _int,
    "lower": _lower,
    "parse_json": lambda value: text_functions.parse_json(as_text(value)),
    "replace": _replace,
    "round": _round,
    "split": _split,
    "string": as_text,
    "striptags": _striptags,
    "title": _by_word(do_title),
    "tojson": _tojson,
    "trim": lambda value, chars=None: text_functions.trim(as_text(value), chars),
    "truncate": _truncate,
    "upper": lambda value: as_text(value).upper(),
    "urlencode": _urlencode,
    "wordcount": _by_word(do_wordcount),
}
_ARRAY_FILTERS: dict[str, Function] = {
    "join": _join,
    "sum": _sum,
    **_jinjas(JINJA_FILTERS, "dictsort groupby items list map max min reverse sort unique"),
    **_jinjas(JINJA_FILTERS, "reject rejectattr select selectattr"),
}
FILTERS: dict[str, Function] = {
    "default": _default,
    "d": _default,
    **{name: _of_present(len) for name in ("count", "length")},
    "last": _end(do_last),
    "first": _end(sync_do_first),
    **{name: _paid(each, keeps_absence=name not in ("float", "int")) for name, each in _SCALAR_FILTERS.items()},
    **{name: _paid(each, steps_per_element=_STEPS_PER_ELEMENT) for name, each in _ARRAY_FILTERS.items()},
}

joined = _paid(_joined, steps_per_element=_STEPS_PER_ELEMENT)
"""Takes the arguments of `join`, and returns the elements that it would join."""

_COMPARISONS: dict[str, Function] = {
    **_jinjas(JINJA_TESTS, "== != eq equalto ne"),
    **{
        name: _ordering(each)
        for name, each in _jinjas(JINJA_TESTS, "< <= > >= lt le gt ge lessthan greaterthan").items()
    },
    "in": lambda value, seq: value in comparable(seq),
}
TESTS: dict[str, Function] = {
    "none": lambda value: value is None or isinstance(value, Undefined),
    "number": is_number,
    "divisibleby": lambda value, divisor: not calculate("%", present(value), divisor),
    "even": lambda value: calculate("%", present(value), 2) == 0,
    "odd": lambda value: calculate("%", present(value), 2) == 1,
    "iterable": lambda value: isinstance(value, str | list | tuple | dict),
    **_jinjas(JINJA_TESTS, "boolean defined false float integer mapping sequence string true undefined"),
    **{name: _paid(each, keeps_absence=False) for name, each in _COMPARISONS.items()},
}

FUNCTIONS: dict[str, Function] = {
    "namespace": lambda _, /, **fields: Namespace(fields),
    "parse_json": lambda _, text: FILTERS["parse_json"](text),
    "range": lambda _, first, *others: _range(first, *others),
}
"""Each is called as a filter, so it takes a first argument that it does not need."""

_UNPAID_METHODS: dict[str, Function] = {
    "endswith": lambda text, end: text.endswith(tuple(end) if isinstance(end, list) else end),
    "items": lambda value: [list(item) for item in value.items()],
    "join": lambda separator, texts: text_functions.join(separator, [as_text(each) for each in texts]),
    "keys": lambda value: list(value.keys()),
    "lstrip": lambda text, chars=None: text_functions.trim(text, chars, right=False),
    "rstrip": lambda text, chars=None: text_functions.trim(text, chars, left=False),
    "splitlines": lambda text: text.splitlines(),
    "startswith": lambda text, start: text.startswith(tuple(start) if isinstance(start, list) else start),
    "strip": _SCALAR_FILTERS["trim"],
    "values": lambda value: list(value.values()),
    **{name: _SCALAR_FILTERS[name] for name in ("capitalize", "lower", "replace", "split", "title", "upper")},
}
METHODS: dict[str, Function] = {name: _paid(each) for name, each in _UNPAID_METHODS.items()}
"""The Python methods that Jinja's users call on strings and objects. Each takes its object first."""
