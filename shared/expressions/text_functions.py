"""The functions on text that expressions and templates share. Each pays for its result before it builds it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from shared.body.syntax import Unreadable, check_json
from shared.body.values import parse
from shared.expressions.arithmetic import is_number
from shared.expressions.work_limit import CHARS_PER_STEP, ExpressionFailed, spend, spend_on_text

_NUMBER = re.compile(r"(-?)(?:0(?=[0-9]))*+([0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)")
_PARSED_CHARS_PER_STEP = 16
_PIECES_PER_STEP = 16


def to_number(value: Any) -> Any:
    """Returns None for what is neither a number nor the text of one."""
    if isinstance(value, str) and (number := _NUMBER.fullmatch(value.strip())):
        return parse(number[1] + number[2])
    return value if is_number(value) else None


def parse_json(text: str) -> Any:
    spend(len(text) / _PARSED_CHARS_PER_STEP)
    text = text.removeprefix("\ufeff")
    try:
        check_json(text.encode(errors="backslashreplace"))
    except Unreadable as error:
        cause = "is nested too deeply" if error.code == "too_deep" else "is not valid JSON"
        raise ExpressionFailed(f"parse_json() got a string that {cause}.") from None
    return parse(text)


def replace(text: str, old: str, new: str, count: int = -1) -> str:
    found = text.count(old)
    spend_on_text(len(text) + (found if count < 0 else min(found, count)) * (len(new) - len(old)))
    return text.replace(old, new, min(count, found))


def split(text: str, separator: str | None, count: int = -1) -> list[str]:
    """An empty separator splits between characters, and None splits at white space."""
    spend((text.count(separator) if separator else len(text)) / _PIECES_PER_STEP)
    if separator != "":
        return text.split(separator, min(count, len(text)))
    return [*text[:count], text[count:]] if 0 <= count < len(text) else list(text)


def join(separator: str, texts: Sequence[str]) -> str:
    spend_on_text(len(separator) * len(texts) + sum(map(len, texts)))
    return separator.join(texts)


def trim(text: str, chars: str | None, *, left: bool = True, right: bool = True) -> str:
    spend_on_search(text, chars or "")
    text = text.lstrip(chars or None) if left else text
    return text.rstrip(chars or None) if right else text


def spend_on_search(text: str, sought: str) -> None:
    """Pays for a search that may compare every character of one text with every character of the other."""
    spend(len(text) * len(sought) / CHARS_PER_STEP / 16)
