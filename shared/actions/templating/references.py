"""Finds what a template reads."""

from __future__ import annotations

from jinja2 import nodes

from shared.expressions.references import ROOTS, Comparison, Path, References

_ARITHMETIC = (nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Pow)
"""Not + and %, which take strings too."""


def references_in(tree: nodes.Template) -> References:
    found = References()
    # After {% set body = … %}, a path from `body` may lead into anything.
    _visit(tree, set(ROOTS) - {each.name for each in tree.find_all(nodes.Name) if each.ctx != "load"}, found)
    return found


def _path_of(node: nodes.Node, roots: set[str]) -> Path | None:
    match node:
        case nodes.Name(name=name) if name in roots:
            return (name,)
        case (
            nodes.Getattr(node=owner, attr=name)
            | nodes.Getitem(node=owner, arg=nodes.Const(value=str(name)))
            | nodes.Call(node=nodes.Getattr(node=owner, attr="get"), args=[nodes.Const(value=str(name))])
        ):
            return (*path, name) if (path := _path_of(owner, roots)) else None
    return None


def _visit(node: nodes.Node, roots: set[str], found: References) -> None:
    if path := _path_of(node, roots):
        found.paths.add(path)
        return
    children = list(node.iter_child_nodes())
    match node:
        case nodes.Name(name=name) if name in ROOTS:
            found.paths.add((name,))
        case nodes.Call(node=nodes.Getattr(node=owner)):
            children[0] = owner
        case nodes.Compare(expr=left, ops=[nodes.Operand(op=operator, expr=right)]) if operator not in ("in", "notin"):
            for one, other in ((left, right), (right, left)):
                if isinstance(other, nodes.Const) and (path := _path_of(one, roots)):
                    found.comparisons.append(Comparison(path, other.value))
        case _ if isinstance(node, _ARITHMETIC):
            found.operands.update(path for child in children if (path := _path_of(child, roots)))
    for child in children:
        _visit(child, roots, found)
