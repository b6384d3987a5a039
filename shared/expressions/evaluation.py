"""Evaluates JMESPath."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import jmespath
from jmespath import exceptions, visitor

from shared.expressions.arithmetic import calculate
from shared.expressions.functions import Functions
from shared.expressions.parser import syntax_tree
from shared.expressions.references import find_header
from shared.expressions.work_limit import CHARS_PER_STEP, ExpressionFailed, limited, spend, weighed

_OPTIONS = jmespath.Options(custom_functions=Functions())


def _paid(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A comparison ends with the smaller side, so paying for either is enough. The right is most often a constant."""
    return lambda left, right: compare(left, weighed(right))


class _Interpreter(visitor.TreeInterpreter):
    """Adds arithmetic, slices of strings and header names in any spelling to the library, and counts its work."""

    COMPARATOR_FUNC: ClassVar = {name: _paid(each) for name, each in visitor.TreeInterpreter.COMPARATOR_FUNC.items()}

    def __init__(self, scope: dict[str, Any]) -> None:
        super().__init__(_OPTIONS)
        self._headers = scope["headers"]

    def visit(self, node: Any, value: Any) -> Any:
        spend(1)
        return getattr(self, "visit_" + node["type"])(node, value)

    def visit_arithmetic(self, node: Any, value: Any) -> Any:
        left, right = node["children"]
        return calculate(node["value"], self.visit(left, value), self.visit(right, value))

    def visit_flatten(self, node: Any, value: Any) -> Any:
        if not isinstance(base := self.visit(node["children"][0], value), list):
            return None
        arrays = [each if isinstance(each, list) else [each] for each in base]
        spend((len(base) + sum(map(len, arrays))) / 8)
        return [element for array in arrays for element in array]

    def visit_field(self, node: Any, value: Any) -> Any:
        if not isinstance(value, dict):
            return None
        name = node["value"]
        if value is self._headers and name not in value:
            return find_header(value, name)
        return value.get(name)

    def visit_slice(self, node: Any, value: Any) -> Any:
        if not isinstance(value, str | list):
            return None
        part = value[slice(*node["children"])]
        spend(len(part) / CHARS_PER_STEP)
        return part

    def visit_projection(self, node: Any, value: Any) -> Any:
        source, projected = node["children"]
        base = self.visit(source, value)
        if isinstance(base, list):
            return [each for element in base if (each := self.visit(projected, element)) is not None]
        is_slice = source["type"] == "index_expression" and source["children"][-1]["type"] == "slice"
        return self.visit(projected, base) if is_slice and isinstance(base, str) else None


def is_blank(value: Any) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


class _StrictInterpreter(_Interpreter):
    """Fails on any step that gives nothing, unless `||` or not_null() has another value to offer."""

    def __init__(self, scope: dict[str, Any]) -> None:
        super().__init__(scope)
        self._lenient = _Interpreter(scope)

    def visit(self, node: Any, value: Any) -> Any:
        if node["type"] in ("literal", "comparator", "not_expression"):
            return self._lenient.visit(node, value)
        if is_blank(found := super().visit(node, value)):
            raise ExpressionFailed("a value that it reads is absent.")
        return found

    def visit_or_expression(self, node: Any, value: Any) -> Any:
        return self._first_present(node["children"], value)

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        if node["value"] == "not_null":
            return self._first_present(node["children"], value)
        return super().visit_function_expression(node, value)

    def _first_present(self, choices: list[Any], value: Any) -> Any:
        for choice in choices[:-1]:
            with suppress(ExpressionFailed):
                if (found := self.visit(choice, value)) is not None:
                    return found
        return self.visit(choices[-1], value)


def evaluate(expression: str, scope: dict[str, Any], *, needs_every_field: bool = False) -> Any:
    """Raises ExpressionFailed and, under `work_limit.inline`, NeedsSandbox."""
    interpreter = (_StrictInterpreter if needs_every_field else _Interpreter)(scope)
    try:
        return limited(lambda: weighed(interpreter.visit(syntax_tree(expression), scope)))
    except exceptions.JMESPathTypeError as error:
        hint = " For a field that may be absent, write (field || '')." if error.current_value is None else ""
        raise ExpressionFailed(f"{error.function_name}() needs {' or '.join(error.expected_types)}.{hint}") from None
    except RecursionError:
        raise ExpressionFailed("the expression is nested too deeply.") from None
    except (TypeError, ValueError, ArithmeticError):
        raise ExpressionFailed("the expression compares or combines values that do not go together.") from None
