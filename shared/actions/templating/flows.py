"""Finds the fields of a JSON result into which a template writes the values that it reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jinja2 import nodes

from shared.body.spans import STRING
from shared.expressions.references import ANY_NAME, ROOTS, Flow, Path
from shared.expressions.work_limit import spend

_VALUE = "\0"
"""Stands for each {{ }} in the template's own text."""
_TOKEN = re.compile(rf"({STRING}|{_VALUE})(\s*:)?|[{{}}]", re.DOTALL)
_SELECTING = {"dictsort", "first", "last", "list", "reject", "rejectattr", "select", "selectattr", "sort", "unique"}
_KEEPING_TEXT = {
    "capitalize",
    "d",
    "default",
    "e",
    "escape",
    "join",
    "lower",
    "string",
    "strip",
    "title",
    "trim",
    "upper",
}
_KEEPING_WHOLE = {*_SELECTING, *_KEEPING_TEXT, "get", "items", "map", "parse_json", "tojson", "values"}
"""After these filters and methods a value can still be recognised, since masked values are compared in any case."""


class _Read(NamedTuple):
    path: Path
    is_whole: bool = True
    is_json: bool = False
    """Whether it has passed through tojson, and so may be an object with fields."""


_Variables = dict[str, set[_Read]]


def flows_in(tree: nodes.Template) -> set[Flow]:
    written = list(_written(tree, {root: {_Read((root,))} for root in ROOTS}))
    outline = "".join(each.replace(_VALUE, " ") if isinstance(each, str) else _VALUE for each in written)
    values = (each for each in written if not isinstance(each, str))
    flows, keys = set[Flow](), list[str]()
    for token in _TOKEN.finditer(outline):
        text, is_key = token[0], bool(token[2])
        if text in ("{", "}"):
            keys = [*keys, ANY_NAME] if text == "{" else keys[:-1]
        elif is_key:
            keys[-1:] = [ANY_NAME if _VALUE in text else token[1][1:-1]]
        for read in {read for _ in range(text.count(_VALUE)) for read in next(values)}:
            if not (is_key and read.path[-1] == ANY_NAME):
                flows.add(_flow(read, tuple(keys[:-1] if is_key else keys), is_in_text=text.strip('"') != _VALUE))
    return flows


def _flow(read: _Read, target: Path, *, is_in_text: bool) -> Flow:
    source = read.path
    if source[-1] == ANY_NAME and target[-1:] == (ANY_NAME,):  # A loop copies an object's fields under their own names.
        source, target = source[:-1], target[:-1]
    elif is_in_text and (read.is_json or not source[1:]):  # No mask finds the fields of an object inside other text.
        source = (*source, ANY_NAME)
    return Flow(source, target, read.is_whole)


def _written(node: nodes.Node, variables: _Variables) -> Iterator[str | set[_Read]]:
    """Yields the template's own texts and what each {{ }} reads. A variable keeps all that it was ever given."""
    assigned: list[tuple[nodes.Node, set[_Read]]] = []
    children = [each for each in node.iter_child_nodes() if not isinstance(each, nodes.Expr)]
    match node:
        case nodes.Output():
            yield from (
                each.data if isinstance(each, nodes.TemplateData) else _reads(each, variables) for each in node.nodes
            )
        case nodes.Assign(target=target, node=value) | nodes.For(target=target, iter=value):
            assigned = [(target, _reads(value, variables))]
        case nodes.With():
            assigned = [
                (target, _reads(value, variables)) for target, value in zip(node.targets, node.values, strict=True)
            ]
        case nodes.AssignBlock():
            captured = (each for child in children for each in _written(child, variables) if not isinstance(each, str))
            assigned, children = [(node.target, set[_Read]().union(*captured))], []
    outer = dict(variables)
    names = [(name, reads) for target, reads in assigned for name in _names(target)]
    for name, reads in names:
        variables[name] = variables.get(name, set()) | reads
    for child in children:
        yield from _written(child, variables)
    if isinstance(node, nodes.For | nodes.With):
        variables.update({name: outer.get(name, set()) for name, _ in names})


def _names(target: nodes.Node) -> list[str]:
    if isinstance(target, nodes.NSRef):
        return [f"{target.name}.{target.attr}"]
    return [each.name for each in (target, *target.find_all(nodes.Name)) if isinstance(each, nodes.Name)]


def _reads(node: nodes.Node, variables: _Variables) -> set[_Read]:
    def of(*children: nodes.Node | None) -> set[_Read]:
        return {read for child in children if child for read in _reads(child, variables)}

    match node:
        case nodes.Name(name=name):
            spend(len(reads := variables.get(name, set())))  # Each assignment can double them.
            return reads
        case nodes.Getattr(node=nodes.Name(name=name), attr=field) if f"{name}.{field}" in variables:
            return of(nodes.Name(f"{name}.{field}", "load"))
        case (
            nodes.Getattr(node=owner, attr=name)
            | nodes.Getitem(node=owner, arg=nodes.Const(value=str(name)))
            | nodes.Call(node=nodes.Getattr(node=owner, attr="get"), args=[nodes.Const(value=str(name)), *_])
        ):
            return _field(of(owner), name) | (of(*node.args) if isinstance(node, nodes.Call) else set())
        case nodes.Compare() | nodes.Test() | nodes.Not() | nodes.Filter(name="length" | "count" | "wordcount"):
            return set()
        case nodes.CondExpr():
            return of(node.expr1, node.expr2)
        case nodes.Filter(node=value, name=name) | nodes.Call(node=nodes.Getattr(node=value, attr=name)):
            return _filtered(of(value), name, node.kwargs) | of(*node.args)
        case nodes.Getitem(arg=nodes.Slice()) | nodes.BinExpr() if not isinstance(node, nodes.Or | nodes.And):
            return {read._replace(is_whole=False) for read in of(*node.iter_child_nodes())}
    return of(*node.iter_child_nodes())


def _filtered(reads: set[_Read], name: str, keywords: Any) -> set[_Read]:
    if name in ("dictsort", "items", "values"):
        reads = _field(reads, ANY_NAME)
    for each in keywords if name in ("join", "map", "sum") else ():
        if each.key == "attribute" and isinstance(each.value, nodes.Const):
            reads = _field(reads, *str(each.value.value).split("."))
    return {
        _Read(path, is_whole and name in _KEEPING_WHOLE, is_json or name == "tojson")
        for path, is_whole, is_json in reads
    }


def _field(reads: set[_Read], *names: str) -> set[_Read]:
    return {read._replace(path=(*read.path, *names)) for read in reads}
