"""JSON as Python values, in which every number remembers how it was written."""

from __future__ import annotations

import json
from json.encoder import encode_basestring
from math import isfinite
from typing import Any

_MAX_INT_DIGITS = 4000  # int() refuses more than 4,300.


class ExactNumber(float):
    """A float that keeps its JSON text, so that `dump` writes 1.10 or 1e400 as it was sent."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __getnewargs__(self) -> tuple[Any]:
        return (self.text,)


def _integer(text: str) -> int | float:
    return int(text) if len(text) <= _MAX_INT_DIGITS and text != "-0" else ExactNumber(text)


_DECODER = json.JSONDecoder(parse_float=ExactNumber, parse_int=_integer)


def parse(text: str) -> Any:
    return _DECODER.decode(text)


def dump(value: Any) -> str:
    """Raises TypeError for what JSON cannot hold."""
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        return "{" + ",".join([f"{encode_basestring(str(key))}:{dump(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([dump(item) for item in value]) + "]"
    if isinstance(value, ExactNumber):
        return value.text
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float) and isfinite(value):
        return float.__repr__(value)
    raise TypeError(f"JSON cannot hold this {type(value).__name__}")
