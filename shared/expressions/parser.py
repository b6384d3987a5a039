"""Parses JMESPath with the arithmetic of JMESPath Community, whose own library is no longer kept up.

The library's parser finds the rule for a token by its name, as `_token_nud_*` or `_token_led_*`, and its precedence in
`BINDING_POWER`. This adds rules only where the library reports a syntax error, so no valid expression changes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from math import isfinite
from typing import Any

from jmespath import exceptions, lexer, parser

from shared.body.values import ExactNumber
from shared.expressions.references import ROOTS
from shared.expressions.text_functions import to_number

CACHED_EXPRESSIONS = 100_000
# In a chain, each child is applied to the value of the child before it.
CHAINS = ("subexpression", "index_expression", "pipe")
# In a projection, the first child gives an array, and the other children are applied to its elements.
PROJECTIONS = ("projection", "value_projection", "filter_projection", "flatten")

_QUOTED_OR_OPERATOR = re.compile(r"""(['"`])(?:\\.|(?!\1).)*+\1?|(//|[+/%\u00d7\u00f7\u2212]|-(?![0-9]))""", re.DOTALL)
_ASCII_OPERATORS = {"\u00d7": "*", "\u00f7": "/", "\u2212": "-"}
_HYPHEN_IN_NAME = re.compile(rf"(?<=\w)-(?=[A-Za-z_])(?!(?:{'|'.join(ROOTS)})\.|\w+\()")
_OPERAND_ENDS = frozenset(
    [
        "unquoted_identifier",
        "quoted_identifier",
        "literal",
        "rbracket",
        "rparen",
        "rbrace",
        "current",
        "flatten",
        "star",
    ]
)
_SUM, _PRODUCT = 6, 7
"""Between the library's comparisons, at 5, and its projections, from 9."""

_LibraryParser: Any = parser.Parser


@lru_cache(CACHED_EXPRESSIONS)
def syntax_tree(expression: str) -> Any:
    """Raises the library's ParseError. A node of a field, a call or an operator also has its `position`."""
    return _with_whole_paths_negated(_Parser().tree(expression))


def _with_whole_paths_negated(node: Any) -> Any:
    """The library reads `!body.test` as `(!body).test`, which is always null. This makes it `!(body.test)`."""
    if not isinstance(node, dict):
        return node
    children = [_with_whole_paths_negated(child) for child in node["children"]]
    continues_path = node["type"] in CHAINS + PROJECTIONS and node["type"] != "pipe"
    if continues_path and children[0]["type"] == "not_expression":
        path = node | {"children": [*children[0]["children"], *children[1:]]}
        return children[0] | {"children": [_with_whole_paths_negated(path)]}
    return node | {"children": children}


def _tokens(expression: str) -> Iterator[dict[str, Any]]:
    """The library's lexer gets the expression with spaces in place of the operators, so that positions stay."""
    operators = []

    def blank(found: re.Match[str]) -> str:
        if not found[2]:
            return found[0]
        if _HYPHEN_IN_NAME.match(expression, found.start()):
            hint = 'a name with a hyphen goes in "double quotes", and a minus between spaces'
            raise exceptions.LexerError(found.start(), "-", hint)
        value = _ASCII_OPERATORS.get(found[2], found[2])
        operators.append({"type": "sum" if value in "+-" else "product", "value": value, "start": found.start()})
        return " " * len(found[2])

    others: Any = lexer.Lexer().tokenize(_QUOTED_OR_OPERATOR.sub(blank, expression))
    previous = None
    for token in sorted([*others, *operators], key=lambda token: token["start"]):
        if token["type"] == "star" and previous in _OPERAND_ENDS:
            token["type"] = "product"
        previous = token["type"]
        yield token


def _unrounded(text: str) -> float:
    exact, nearest = ExactNumber(text), float(text)
    return nearest if isfinite(nearest) and exact == nearest else exact


class _Parser(_LibraryParser):  # type: ignore[misc]
    BINDING_POWER = _LibraryParser.BINDING_POWER | {"sum": _SUM, "product": _PRODUCT}

    def tree(self, expression: str) -> Any:
        self._text, self._tokens, self._index = expression, list(_tokens(expression)), 0
        tree = self._expression()
        if (token := self._lookahead_token(0))["type"] == "number":
            self._token_nud_number(token)
        if token["type"] != "eof":
            self._raise_parse_error_for_token(token, f"Unexpected token: {token['value']}")
        return tree

    def _token_nud_number(self, token: Any) -> None:
        self._raise_parse_error_for_token(token, "a number goes in `backticks`")

    def _token_nud_unquoted_identifier(self, token: Any) -> Any:
        return super()._token_nud_unquoted_identifier(token) | {"position": token["start"]}

    def _token_nud_quoted_identifier(self, token: Any) -> Any:
        return super()._token_nud_quoted_identifier(token) | {"position": token["start"]}

    def _token_nud_literal(self, token: Any) -> Any:
        """The library rounds a fraction to a float. Arithmetic uses `exact`, which also has its trailing zeros."""
        node = super()._token_nud_literal(token)
        if not isinstance(token["value"], str) and (quoted := _QUOTED_OR_OPERATOR.match(self._text, token["start"])):
            text = quoted[0][1:-1].replace("\\`", "`")
            node["value"] = json.loads(text, parse_float=_unrounded)
            if isinstance(token["value"], float):
                node["exact"] = to_number(text)
        return node

    def _token_led_lparen(self, left: Any) -> Any:
        return super()._token_led_lparen(left) | {"position": left["position"]}

    def _token_nud_sum(self, token: Any) -> Any:
        return self._arithmetic(token, {"type": "literal", "value": 0, "children": []}, _PRODUCT)

    def _token_led_sum(self, left: Any) -> Any:
        return self._arithmetic(self._lookahead_token(-1), left, _SUM)

    def _token_led_product(self, left: Any) -> Any:
        return self._arithmetic(self._lookahead_token(-1), left, _PRODUCT)

    def _arithmetic(self, token: Any, left: Any, binding_power: int) -> Any:
        operands = [left, self._expression(binding_power)]
        children = [each | {"value": each["exact"]} if "exact" in each else each for each in operands]
        return {"type": "arithmetic", "value": token["value"], "children": children, "position": token["start"]}
