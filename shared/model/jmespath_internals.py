"""Parses, checks and evaluates JMESPath. No other file imports the jmespath library.

The library's public interface, `search` and custom functions, cannot check an expression before it runs or say what
it reads. So this file relies on four undocumented things, which tests/libraries/test_jmespath.py checks:

- The syntax tree in `compile(...).parsed`: dicts with `type`, `value` and `children`.
- The `visit_*` methods of `TreeInterpreter`, three of which are overridden.
- `Functions.FUNCTION_TABLE`, which has each function's signature.
- The library tells a value's type by the name of its class.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import jmespath
from jmespath import exceptions, functions, visitor

from shared.body.values import ExactNumber, dump, parse
from shared.model.headers import header_name
from shared.model.references import Comparison, Path, References

# Under any other name, functions such as abs() and sort() would refuse a body's numbers.
ExactNumber.__name__ = "float"

ROOTS = ("body", "headers", "query", "eventType")
_NUMBER = re.compile(r"(-?)(?:0(?=[0-9]))*+([0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)")
# In a chain, each child is applied to the value of the child before it.
_CHAINS = ("subexpression", "index_expression", "pipe")
# In a projection, the first child gives an array, and the other children are applied to its elements.
_PROJECTIONS = ("projection", "value_projection", "filter_projection", "flatten")
_TEXT_TESTS = ("contains", "starts_with", "ends_with")


class ExpressionFailed(Exception):
    """The message names the cause, and quotes no value."""


class _ExactFunctions(functions.Functions):
    """Replaces to_string() and to_number(), because the library's versions round long numbers."""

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


@lru_cache(100_000)
def _compile(expression: str) -> tuple[Any, References]:
    tree = _with_whole_paths_negated(jmespath.compile(expression).parsed)
    found = References()
    _read(tree, (), found)
    return tree, found


def _with_whole_paths_negated(node: Any) -> Any:
    """The library reads `!body.test` as `(!body).test`, which is always null. This makes it `!(body.test)`."""
    if not isinstance(node, dict):
        return node
    children = [_with_whole_paths_negated(child) for child in node["children"]]
    continues_path = node["type"] in _CHAINS + _PROJECTIONS and node["type"] != "pipe"
    if continues_path and children[0]["type"] == "not_expression":
        path = node | {"children": [*children[0]["children"], *children[1:]]}
        return children[0] | {"children": [_with_whole_paths_negated(path)]}
    return node | {"children": children}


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


def _invalid(cause: str, position: int) -> ValueError:
    # The cause may quote a token, whose escapes can spell a lone surrogate.
    cause = cause.encode(errors="backslashreplace").decode()
    return ValueError(f"is not valid JMESPath: {cause}, at position {position}")


def checked(expression: str) -> str:
    """Returns the expression. Raises ValueError, with the cause, if it could never be evaluated."""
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
    """Refuses unknown roots and bad calls. The library would notice them only when a webhook arrives, or never."""
    if not isinstance(node, dict):
        return
    kind, name = node["type"], node.get("value")
    if kind == "field" and at_root and name not in ROOTS:
        raise ValueError(f"starts from {name!r}, but only {', '.join(ROOTS)} exist; a string goes in 'single quotes'")
    if kind == "function_expression":
        _check_call(str(name), len(node["children"]))
    for index, child in enumerate(node["children"]):
        _check_node(child, at_root and kind != "expref" and (index == 0 or kind not in _CHAINS + _PROJECTIONS))


def _check_call(name: str, count: int) -> None:
    table: dict[str, Any] = _ExactFunctions.FUNCTION_TABLE
    if name not in table:
        raise ValueError(f"calls the unknown function {name}(); the functions are {', '.join(sorted(table))}")
    signature = table[name]["signature"]
    if count < len(signature) or (count > len(signature) and not signature[-1].get("variadic")):
        raise ValueError(f"calls {name}() with {count} arguments, but it takes {len(signature)}")


def _read(node: Any, current: Path | None, found: References) -> Path | None:
    """Notes that the node's value is used, and returns its path if it has one."""
    if (path := _path_of(node, current, found)) is not None:
        found.paths.add(path)
    return path


def _path_of(node: Any, current: Path | None, found: References) -> Path | None:
    """Returns None for a value that is computed. `current` is the path of what the node is applied to."""
    kind, children = node["type"], node["children"]
    if kind == "field":
        return None if current is None else (*current, node["value"])
    if kind in ("current", "identity"):
        return current
    if kind in _CHAINS:
        for child in children:
            current = _path_of(child, current, found)
        return current
    if kind in ("index", "slice"):
        found.paths.update([] if current is None else [current])
        found.arrays.add(current)
    elif kind in _PROJECTIONS:  # The other children are applied to elements, which have no path.
        found.arrays.add(_read(children[0], current, found))
    elif kind != "expref":
        _note_operands(node, [_read(child, current, found) for child in children], found)
    return None


def _note_operands(node: Any, paths: list[Path | None], found: References) -> None:
    function = node["value"] if node["type"] == "function_expression" else None
    if function == "type":
        found.arrays.update(paths)
    if (node["type"] == "comparator" or function in _TEXT_TESTS) and len(paths) == 2:
        sides = zip(paths, reversed(node["children"]), strict=True)
        found.comparisons += [
            Comparison(path, other["value"]) for path, other in sides if path and other["type"] == "literal"
        ]
