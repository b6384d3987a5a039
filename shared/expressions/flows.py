"""Finds where an expression puts the values that it reads."""

from __future__ import annotations

from functools import reduce
from typing import Any

from shared.expressions.parser import CHAINS, PROJECTIONS, syntax_tree
from shared.expressions.references import ANY_NAME, Flow
from shared.expressions.work_limit import spend

_FUNCTIONS_WITHOUT_FLOW = frozenset(
    ["contains", "ends_with", "find_first", "find_last", "length", "starts_with", "type"]
)
"""Like a comparison, these say something about a value and do not pass it on."""
_KEYS = "<keys>"
"""An object's keys count as one more field of it, which only a mask of the whole object names."""


def flows_of(expression: str) -> set[Flow]:
    return _flows(syntax_tree(expression), {Flow((), ())})


def _flows(node: Any, current: set[Flow]) -> set[Flow]:
    """`current` holds the flows into the value that the node is applied to."""
    kind, children = node["type"], node["children"]
    spend(len(current))  # Each step of a pipe can double the flows.
    if kind in CHAINS:
        return reduce(lambda flows, child: _flows(child, flows), children, current)
    if kind in PROJECTIONS:  # A third child is a condition, which only selects elements.
        base = _flows(children[0], current)
        elements = _field(base, ANY_NAME) if kind == "value_projection" else base
        return _flows(children[1], elements) if children[1:] else elements
    match kind:
        case "field":
            return _field(current, node["value"])
        case "current" | "identity" | "index" | "slice":
            return current
        case "comparator" | "not_expression" | "expref":
            return set()
        case "and_expression":  # Its left side is the result only if that is empty, false or null.
            return _flows(children[1], current)
        case "key_val_pair":
            return _under(node["value"], _flows(children[0], current))
        case "function_expression":
            return _call(node["value"], children, current)
    return {flow for child in children for flow in _flows(child, current)}


def _call(name: str, arguments: list[Any], current: set[Flow]) -> set[Flow]:
    if name in _FUNCTIONS_WITHOUT_FLOW:
        return set()
    given = {flow for argument in arguments for flow in _flows(argument, current)}
    applied = {flow for each in arguments if each["type"] == "expref" for flow in _flows(each["children"][0], given)}
    match name:
        case "map":
            return applied
        case "group_by":
            return applied | _under(ANY_NAME, given)
        case "join":  # The body's text may have been edited by then, so that no mask can tell its fields.
            return given | _field(given & {Flow(("body",), ())}, ANY_NAME)
        case "keys":
            return _field(given, _KEYS)
        case "items" | "values":
            return _field(given, ANY_NAME)
    return given


def _field(flows: set[Flow], name: str) -> set[Flow]:
    return {
        Flow(source, target[1:]) if target else Flow((*source, name), ())
        for source, target, _ in flows
        if not target or target[0] == name or ANY_NAME in (target[0], name)
    }


def _under(name: str, flows: set[Flow]) -> set[Flow]:
    return {Flow(source, (name, *target)) for source, target, _ in flows}
