"""How a template's values become text."""

from __future__ import annotations

from typing import Any

from jinja2 import ChainableUndefined, Undefined

from shared.body.values import ExactNumber, dump
from shared.expressions.work_limit import CHARS_PER_STEP, ExpressionFailed, weighed


class Missing(ChainableUndefined):
    """An absent field. It may be tested, filtered and given a default, and any other use fails."""

    __slots__ = ()
    __str__ = __iter__ = __len__ = __contains__ = Undefined._fail_with_undefined_error


class JsonText(str):
    """The result of `tojson`. This class and the next mark text that must not be escaped in the same way again."""

    __slots__ = ()


class UrlText(str):
    """The result of `urlencode`."""

    __slots__ = ()


def present(value: Any) -> Any:
    """Raises UndefinedError for an absent field."""
    return str(value) if isinstance(value, Undefined) else value


def as_json(value: Any) -> str:
    try:
        return dump(weighed(present(value)))
    except TypeError:
        raise ExpressionFailed("it writes what JSON cannot hold, such as an array with an absent field.") from None


def as_text(value: Any) -> str:
    """A string is itself, null is empty, and anything else is its JSON."""
    if isinstance(value, str):
        return weighed(value) if len(value) > CHARS_PER_STEP else value
    if type(value) is ExactNumber:
        return as_text(value.text)
    return "" if value is None else as_json(value)
