"""Refuses an expression that could never be evaluated."""

from __future__ import annotations

from typing import Annotated, Any

from jmespath import exceptions
from pydantic import AfterValidator, StringConstraints

from shared.expressions.arithmetic import is_number
from shared.expressions.functions import Functions
from shared.expressions.parser import CHAINS, PROJECTIONS, syntax_tree
from shared.expressions.references import ROOTS


def _invalid(cause: str, position: int) -> ValueError:
    # The cause may quote a token, whose escapes can spell a lone surrogate.
    cause = cause.encode(errors="backslashreplace").decode()
    return ValueError(f"is not valid JMESPath: {cause}, at position {position}")


def checked(expression: str) -> str:
    """Returns the expression. Raises ValueError, with the cause, if it could never be evaluated."""
    try:
        _check_node(syntax_tree(expression), at_root=True)
    except exceptions.IncompleteExpressionError:
        raise _invalid("it ends too early", len(expression)) from None
    except exceptions.LexerError as error:
        raise _invalid(error.message, error.lexer_position) from None
    except exceptions.ParseError as error:
        raise _invalid(error.msg, error.lex_position) from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    return expression


Expression = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000), AfterValidator(checked)
]


def _check_node(node: Any, at_root: bool) -> None:
    """Refuses unknown roots and bad calls. The library would notice them only when a webhook arrives, or never."""
    if not isinstance(node, dict):
        return
    kind, name = node["type"], node.get("value")
    if kind == "field" and at_root and name not in ROOTS:
        raise ValueError(
            f"starts from {name!r} at position {node['position']}, but only {', '.join(ROOTS)} exist; "
            "a string goes in 'single quotes'"
        )
    if kind == "arithmetic" and any(
        each["type"] == "literal" and not is_number(each["value"]) for each in node["children"]
    ):
        raise ValueError(
            f"uses {name} at position {node['position']} on what is no number; join('', [a, b]) joins strings"
        )
    if kind == "function_expression":
        _check_call(str(name), len(node["children"]), node["position"])
    for index, child in enumerate(node["children"]):
        _check_node(child, at_root and kind != "expref" and (index == 0 or kind not in CHAINS + PROJECTIONS))


def _check_call(name: str, count: int, position: int) -> None:
    table: dict[str, Any] = Functions.FUNCTION_TABLE
    if name not in table:
        known = ", ".join(sorted(table))
        raise ValueError(f"calls, at position {position}, the unknown function {name}(); the functions are {known}")
    signature = table[name]["signature"]
    least, most = sum(not each.get("optional") for each in signature), len(signature)
    if count < least or (count > most and not signature[-1].get("variadic")):
        takes = most if least == most else f"{least} to {most}"
        raise ValueError(f"calls {name}() at position {position} with {count} arguments, but it takes {takes}")
