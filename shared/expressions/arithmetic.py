"""Decimal arithmetic on JSON numbers, for expressions and templates. Only an endless quotient is rounded."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import Context, Decimal, DivisionByZero, Inexact, InvalidOperation
from functools import reduce
from typing import Any

from shared.body.values import dump, parse
from shared.expressions.work_limit import ExpressionFailed, spend

MAX_DIGITS = 1000
_STEPS_PER_OPERATION = 5
_DIGITS_PER_STEP = 10
# A result that is too large or too small is inexact too.
_EXACT = Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[Inexact, InvalidOperation, DivisionByZero])
_ROUNDING = Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[InvalidOperation])
_QUOTIENT_DIGITS = 28
_TOO_LONG = f"a number would have more than {MAX_DIGITS:,} digits."


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _divide(left: Decimal, right: Decimal) -> Decimal:
    try:
        return _EXACT.divide(left, right)
    except Inexact:
        whole_digits = max(0, left.adjusted() - right.adjusted())
        return _EXACT.plus(Context(whole_digits + _QUOTIENT_DIGITS).divide(left, right))


def _floored(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    """Decimal's own division rounds toward zero. JMESPath and Jinja round down."""
    quotient, rest = _EXACT.divmod(left, right)
    if rest and (rest < 0) != (right < 0):
        return _EXACT.subtract(quotient, 1), _EXACT.add(rest, right)
    return quotient, rest


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    if exponent != exponent.to_integral_value() or exponent.copy_abs() > 10 * MAX_DIGITS:
        raise ExpressionFailed(f"** needs a whole exponent of at most {10 * MAX_DIGITS:,}.")
    power = _EXACT.power(base, exponent.copy_abs())
    return _divide(Decimal(1), power) if exponent < 0 else power


OPERATIONS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": _EXACT.add,
    "-": _EXACT.subtract,
    "*": _EXACT.multiply,
    "/": _divide,
    "//": lambda left, right: _floored(left, right)[0],
    "%": lambda left, right: _floored(left, right)[1],
    "**": _power,
}


def calculate(operator: str, left: Any, right: Any) -> Any:
    if not (is_number(left) and is_number(right)):
        raise ExpressionFailed(f"{operator} needs numbers, but got {_kind(right if is_number(left) else left)}.")
    try:
        first, second = to_decimal(left), to_decimal(right)
        if not second and operator in ("/", "//", "%"):
            raise ExpressionFailed("it divides by zero.")
        return _to_number(OPERATIONS[operator](first, second))
    except ArithmeticError:
        raise ExpressionFailed(_TOO_LONG) from None


def total(numbers: Iterable[Any]) -> Any:
    return reduce(lambda left, right: calculate("+", left, right), numbers, 0)


def rounded(number: Any, places: int, rounding: str) -> Any:
    try:
        return _to_number(to_decimal(number).quantize(Decimal(f"1e{-places}"), rounding, _ROUNDING))
    except ArithmeticError:
        raise ExpressionFailed(_TOO_LONG) from None


def to_decimal(number: Any) -> Decimal:
    """Raises ArithmeticError for a number with too many digits."""
    text = dump(number)
    spend(len(text) / _DIGITS_PER_STEP)
    return _EXACT.create_decimal(text)


def _to_number(value: Decimal) -> Any:
    text = f"{value or value.copy_abs():f}"
    spend(_STEPS_PER_OPERATION + len(text) / _DIGITS_PER_STEP)
    return parse(text)


def _kind(value: Any) -> str:
    kinds = {str: "a string", bool: "a boolean", list: "an array", dict: "an object"}
    return next((name for kind, name in kinds.items() if isinstance(value, kind)), "null or an absent field")
