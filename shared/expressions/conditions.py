"""Evaluates an expression as a condition."""

from __future__ import annotations

from typing import Any

from shared.expressions.analysis import references
from shared.expressions.evaluation import evaluate


def _is_truthy(expression: str, scope: dict[str, Any]) -> bool:
    value = evaluate(expression, scope)
    return bool(value) or (isinstance(value, int | float) and value is not False)  # In JMESPath, 0 is true.


def kept_elements(condition: str, scope: dict[str, Any]) -> list[int] | bool:
    """Returns whether a condition holds or, if it holds for only some elements of an array, their indexes.

    A condition is tried on each element if the body is an array and the condition reads the body's fields by name.
    """
    if not isinstance(body := scope["body"], list) or not references(condition).reads_body_fields:
        return _is_truthy(condition, scope)
    kept = [index for index, element in enumerate(body) if _is_truthy(condition, scope | {"body": element})]
    return kept if 0 < len(kept) < len(body) else bool(kept)
