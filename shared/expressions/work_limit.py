"""Counts the work of expressions and templates, so that none of them holds up an event loop.

Work is counted in steps of about a microsecond, before it is done. Under `inline()`, work past the limit raises
NeedsSandbox, and the caller starts again in a child process, where the limits are those of the process.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from math import inf
from typing import Any, TypeVar

from shared.body.values import ExactNumber

CHARS_PER_STEP = 64
MAX_TEXT_CHARS = 2**25
_INLINE_STEPS = 10_000
_DEFAULT_STEPS = 200_000
"""For one evaluation whose caller has no sandbox to turn to."""
_VALUES_PER_STEP = 4

T = TypeVar("T")


class ExpressionFailed(Exception):
    """An expression or a template failed. The message names the cause, and quotes no value."""


class NeedsSandbox(Exception):
    """The work is too much for an event loop."""


class _Allowance:
    __slots__ = ("has_sandbox", "steps")

    def __init__(self, steps: float, *, has_sandbox: bool = False) -> None:
        self.steps, self.has_sandbox = steps, has_sandbox


_NONE = _Allowance(inf)
_current = ContextVar("allowance", default=_NONE)


def unlimited(work: Callable[[], T]) -> T:
    """Runs work in a process that has its own limits on time and memory."""
    return _run(_Allowance(inf), work)


def inline(work: Callable[[], T]) -> T:
    """Runs work whose evaluations share one small allowance. Raises NeedsSandbox."""
    return _run(_Allowance(_INLINE_STEPS, has_sandbox=True), work)


def within(work: Callable[[], T], steps: float = _INLINE_STEPS) -> T | None:
    """Runs work whose evaluations share an allowance. Returns None if that is not enough."""
    try:
        return _run(_Allowance(steps, has_sandbox=True), work)
    except NeedsSandbox:
        return None


def limited(work: Callable[[], T]) -> T:
    """Runs one evaluation under the caller's allowance or, if the caller has set none, under one of its own."""
    try:
        return _run(_Allowance(_DEFAULT_STEPS), work) if _current.get() is _NONE else work()
    except MemoryError:
        raise ExpressionFailed("it needs more memory than it may use.") from None


def _run(allowance: _Allowance, work: Callable[[], T]) -> T:
    token = _current.set(allowance)
    try:
        return work()
    finally:
        _current.reset(token)


def spend(steps: float) -> None:
    allowance = _current.get()
    allowance.steps -= steps
    if allowance.steps < 0:
        raise NeedsSandbox if allowance.has_sandbox else ExpressionFailed("it takes too much work.")


def spend_on_text(chars: int) -> None:
    """Pays for a text that is about to be built."""
    if chars > MAX_TEXT_CHARS:
        raise ExpressionFailed(f"it would build a text of more than {MAX_TEXT_CHARS:,} characters.")
    spend(chars / CHARS_PER_STEP)


def weighed(value: T) -> T:
    """Pays for going through all of a value, and returns it.

    An array may hold one value many times, so that writing or comparing it takes far longer than building it did.
    """
    if isinstance(value, str):
        spend(len(value) / CHARS_PER_STEP)
        return value
    pending: list[Any] = [(value,)] if _current.get().steps < inf else []
    while pending:
        values, chars = pending.pop(), 0
        for each in values:
            if isinstance(each, str):
                chars += len(each)
            elif isinstance(each, int):
                chars += each.bit_length()
            elif isinstance(each, dict):
                pending += (each, each.values())
            elif isinstance(each, list | tuple):
                pending.append(each)
            elif isinstance(each, ExactNumber):
                chars += len(each.text)
        spend((len(values) + 1) / _VALUES_PER_STEP + chars / CHARS_PER_STEP)
    return value
