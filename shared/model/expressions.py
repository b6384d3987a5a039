"""JMESPath expressions, checked when they are saved."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Annotated, Any

import jmespath
from jmespath import exceptions, functions, visitor
from pydantic import AfterValidator, StringConstraints

from shared.body.values import dump, parse
from shared.model.headers import header_name
from shared.model.references import References, references_in

ROOTS = ("body", "headers", "query", "eventType")
_NUMBER = re.compile(r"(-?)(?:0(?=[0-9]))*+([0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)")
# In these nodes only the first child sees the root; the others see what it gave.
_CHAINS = {"subexpression", "index_expression", "projection", "value_projection", "filter_projection", "pipe"}


class ExpressionFailed(Exception):
    """The message names the cause, and quotes no value."""


class _ExactFunctions(functions.Functions):
    """The library's own conversions would round long numbers."""

    @functions.signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else dump(value)

    @functions.signature({"types": []})
    def _func_to_number(self, value: Any) -> Any:
        if isinstance(value, str) and (number := _NUMBER.fullmatch(value.strip())):
            return parse(number[1] + number[2])
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None


_OPTIONS = jmespath.Options(custom_functions=_ExactFunctions())


class _Interpreter(visitor.TreeInterpreter):
    """Adds two things to the library: slices of strings, and header names in any spelling."""

    def __init__(self, scope: dict[str, Any]) -> None:
        super().__init__(_OPTIONS)
        self._headers = scope["headers"]

    def visit_field(self, node: Any, value: Any) -> Any:
        if not isinstance(value, dict):
            return None
        name = node["value"]
        if value is self._headers and name not in value:
            return value.get(name.lower(), value.get(header_name(name)))
        return value.get(name)

    def visit_slice(self, node: Any, value: Any) -> Any:
        return value[slice(*node["children"])] if isinstance(value, str | list) else None

    def visit_projection(self, node: Any, value: Any) -> Any:
        source, projected = node["children"]
        base = self.visit(source, value)
        if isinstance(base, list):
            return [each for element in base if (each := self.visit(projected, element)) is not None]
        is_slice = source["type"] == "index_expression" and source["children"][-1]["type"] == "slice"
        return self.visit(projected, base) if is_slice and isinstance(base, str) else None


@lru_cache(10_000)
def _compile(expression: str) -> tuple[Any, References]:
    tree = jmespath.compile(expression).parsed
    return tree, references_in(tree)


def references(expression: str) -> References:
    return _compile(expression)[1]


def evaluate(expression: str, scope: dict[str, Any]) -> Any:
    try:
        return _Interpreter(scope).visit(_compile(expression)[0], scope)
    except exceptions.JMESPathTypeError as error:
        hint = " For a field that may be absent, write (field || '')." if error.current_value is None else ""
        raise ExpressionFailed(f"{error.function_name}() needs {' or '.join(error.expected_types)}.{hint}") from None
    except RecursionError:
        raise ExpressionFailed("the expression is nested too deeply.") from None
    except (TypeError, ValueError, ArithmeticError):
        raise ExpressionFailed("the expression compares or combines values that do not go together.") from None


def holds(expression: str, scope: dict[str, Any]) -> bool:
    value = evaluate(expression, scope)
    return bool(value) or (isinstance(value, int | float) and value is not False)  # In JMESPath, 0 is true.


def kept_elements(condition: str, scope: dict[str, Any]) -> list[int] | bool:
    """Returns whether a condition holds or, if it holds for only some elements of an array, their indexes.

    A condition is tried on each element if the body is an array and the condition reads the body's fields by name.
    """
    if not isinstance(body := scope["body"], list) or not references(condition).reads_body_fields:
        return holds(condition, scope)
    kept = [index for index, element in enumerate(body) if holds(condition, scope | {"body": element})]
    return kept if 0 < len(kept) < len(body) else bool(kept)


def _invalid(cause: str, position: int) -> ValueError:
    # The cause may quote a token, whose escapes can spell a lone surrogate.
    cause = cause.encode(errors="backslashreplace").decode()
    return ValueError(f"is not valid JMESPath: {cause}, at position {position}")


def _checked(expression: str) -> str:
    try:
        _check_node(_compile(expression)[0], at_root=True)
    except exceptions.IncompleteExpressionError:
        raise _invalid("it ends too early", len(expression)) from None
    except exceptions.LexerError as error:
        raise _invalid(error.message, error.lexer_position) from None
    except exceptions.ParseError as error:
        raise _invalid(error.msg, error.lex_position) from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    return expression


def _check_node(node: Any, at_root: bool) -> None:
    """Finds what the library only notices, or silently reads as null, once a webhook arrives."""
    if not isinstance(node, dict):
        return
    kind, name = node["type"], node.get("value")
    if kind == "field" and at_root and name not in ROOTS:
        raise ValueError(f"starts from {name!r}, but only {', '.join(ROOTS)} exist; a string goes in 'single quotes'")
    if kind == "function_expression":
        _check_call(str(name), len(node["children"]))
    for index, child in enumerate(node["children"]):
        _check_node(child, at_root and kind != "expref" and (index == 0 or kind not in _CHAINS))


def _check_call(name: str, count: int) -> None:
    table: dict[str, Any] = _ExactFunctions.FUNCTION_TABLE
    if name not in table:
        raise ValueError(f"calls the unknown function {name}(); the functions are {', '.join(sorted(table))}")
    signature = table[name]["signature"]
    if count < len(signature) or (count > len(signature) and not signature[-1].get("variadic")):
        raise ValueError(f"calls {name}() with {count} arguments, but it takes {len(signature)}")


Expression = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000), AfterValidator(_checked)
]
