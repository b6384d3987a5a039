"""Checks a template's syntax tree, and rewrites it so that values are escaped and work is counted."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from shared.actions.templating import ambiguity, formats
from shared.actions.templating.environment import JsonEnvironment, concatenated, get, loop_elements, sliced
from shared.actions.templating.filters import FILTERS, FUNCTIONS, METHODS, TESTS, comparable, joined
from shared.actions.templating.mistake import Mistake
from shared.actions.templating.text import JsonText, as_text
from shared.expressions.arithmetic import is_number
from shared.expressions.references import ROOTS
from shared.expressions.work_limit import CHARS_PER_STEP, weighed

_UNSUPPORTED: dict[type[nodes.Node], str] = {
    nodes.Block: "block",
    nodes.CallBlock: "call",
    nodes.Extends: "extends",
    nodes.FilterBlock: "filter",
    nodes.FromImport: "from",
    nodes.Import: "import",
    nodes.Include: "include",
    nodes.Macro: "macro",
    nodes.ScopedEvalContextModifier: "autoescape",
}
_CALLABLE_METHODS = METHODS | {"get": get}
_BEFORE_VALUE = re.compile(r"[\[,:]")
_COMMA = re.compile(r"\s*,?\s*")
_COMMA_BETWEEN_STRINGS = re.compile(r'" *, *"')
_LINK_START = re.compile(r"""(?:href|src|action|data)\s*=\s*["']\s*\Z""", re.IGNORECASE)
_PASSED_BY_JINJA = ("context", "environment", "env", "eval_ctx")
_ORDERINGS = ("lt", "lteq", "gt", "gteq")
_NAMED_BY_ARGUMENT = {"map": 0, "select": 0, "reject": 0, "selectattr": 1, "rejectattr": 1}
"""The filters that take the name of a filter or a test, and which of their arguments that is."""
_NODES_PER_STEP = 4
_signature = cache(inspect.signature)

_Position = tuple[str, bool, str]


class Compiler(NodeTransformer):
    """Raises Mistake."""

    def __init__(self, environment: JsonEnvironment, format_: formats.Format, tree: nodes.Template) -> None:
        self._environment, self._format, self._place = environment, format_, "start"
        self._is_markup = format_ in (formats.XML, formats.HTML)
        self._sources = ambiguity.Sources(tree)
        self._is_in_array = False
        """Whether a JSON value here would follow a bracket or a comma, rather than a key."""
        self._last_text = ""
        self._variables = {*ROOTS, *(each.name for each in tree.find_all(nodes.Name) if each.ctx != "load")}
        self._namespaces = {
            each.target.name
            for each in tree.find_all(nodes.Assign)
            if isinstance(each.target, nodes.Name) and isinstance(each.node, nodes.Call)
        }

    def _call(self, function: Callable[..., Any], node: nodes.Node, *args: nodes.Expr) -> nodes.Filter:
        name = self._environment.filter_for(function)
        return nodes.Filter(args[0], name, list(args[1:]), [], None, None, lineno=node.lineno)

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        if tag := _UNSUPPORTED.get(type(node)):
            raise Mistake(f"the tag {tag} is not supported; the tags are if, for, set, with and raw", node.lineno, tag)
        return super().generic_visit(node)

    def get_visitor(self, node: nodes.Node) -> Any:
        return getattr(self, f"_visit_{type(node).__name__.lower()}", None)

    def _visit_all(self, statements: list[nodes.Node]) -> list[nodes.Node]:
        return [each for statement in statements for each in self.visit_list(statement)]

    def _visit_template(self, node: nodes.Template) -> nodes.Node:
        node.body = self._visit_all(node.body)
        if self._format is formats.JSON and self._place != "start":
            last_line = max(each.lineno or 1 for each in node.find_all(nodes.Output))
            raise Mistake("a quote is not closed", last_line)
        return node

    def _visit_output(self, node: nodes.Output) -> nodes.Node:
        for index, child in enumerate(node.nodes):
            if isinstance(child, nodes.TemplateData):
                self._follow(child)
                continue
            after = node.nodes[index + 1 : index + 2]
            is_before_quote = any(isinstance(each, nodes.TemplateData) and each.data[:1] == '"' for each in after)
            node.nodes[index] = self._written(child, self._writer(child, is_before_quote))
            self._last_text = ""
        return node

    def _follow(self, text: nodes.TemplateData) -> None:
        self._place, pieces = self._format.follow(self._place, text.data)
        self._last_text = text.data = "".join(piece for _, piece in pieces)
        for place, piece in pieces:
            if self._format.places[place].writer is formats.json_value and (found := _BEFORE_VALUE.findall(piece)):
                self._is_in_array = found[-1] != ":"

    def _writer(self, value: nodes.Expr, is_before_quote: bool) -> formats.Writer:
        place, before = self._format.places[self._place], self._last_text
        if not place.writer:
            raise Mistake(f"a value cannot be written safely {place.name}", value.lineno)
        if place.writer is formats.in_string and is_before_quote and before[-1:] == '"' and before[-2:] != '\\"':
            return formats.whole_string
        if self._format is formats.HTML and self._place != "start" and _LINK_START.search(before):
            return formats.url_start
        if self._format is formats.FORM and self._place == "start" and formats.is_ampersand(value):
            return as_text
        return place.writer

    def _written(self, value: nodes.Expr, writer: formats.Writer) -> nodes.Expr:
        if isinstance(value, nodes.CondExpr):
            # Each branch is written by itself, as in {{ ',' if not loop.last }}.
            first, second = (
                self._written(each, writer) if each else nodes.Const("") for each in (value.expr1, value.expr2)
            )
            return nodes.CondExpr(self.visit(value.test), first, second, lineno=value.lineno)
        if writer is formats.json_value:
            if isinstance(value, nodes.Const) and isinstance(value.value, str) and _COMMA.fullmatch(value.value):
                self._is_in_array |= "," in value.value
                return value
            if self._is_in_array and ambiguity.separator_of(value).strip() == ",":
                return self._joined(formats.elements, value)
            value = self._with_json_constants(value)
            self._sources.check(value, ambiguity.as_element if self._is_in_array else ambiguity.outside_quotes)
        elif writer in (formats.in_string, formats.whole_string):
            if self._is_in_array and _COMMA_BETWEEN_STRINGS.fullmatch(ambiguity.separator_of(value)):
                return self._joined(formats.strings, value)
            self._sources.check(value, ambiguity.inside_element if self._is_in_array else ambiguity.inside_quotes)
        elif self._format in (formats.XML, formats.HTML):
            self._sources.check(value, ambiguity.in_markup)
        elif self._format is formats.FORM:
            self._sources.check(value, ambiguity.in_field)
        return self._call(writer, value, self.visit(value))

    def _with_json_constants(self, value: nodes.Expr) -> nodes.Expr:
        """Marks as JSON each constant that can only be meant so, as in default('null')."""
        # '1.0' may well be a version, and '12345' a postal code.
        if any(not is_number(each) for each in ambiguity.json_in(value)):
            return self._call(JsonText, value, value)
        rewritten = {id(each): self._with_json_constants(each) for each in ambiguity.alternatives(value)}
        for name, field in value.iter_fields() if rewritten else ():
            if isinstance(field, list):
                setattr(value, name, [rewritten.get(id(each), each) for each in field])
            else:
                setattr(value, name, rewritten.get(id(field), field))
        return value

    def _joined(self, write: Callable[[Any, str], str], join: Any) -> nodes.Expr:
        """Writes each element of a join by itself. `join` is the filter or the method."""
        is_filter = isinstance(join, nodes.Filter)
        _require_plain_arguments(join, "join", (FILTERS if is_filter else METHODS)["join"])
        separator = nodes.Const(ambiguity.separator_of(join))
        values = self._call(joined, join, *map(self.visit, [join.node, *join.args] if is_filter else join.args))
        values.kwargs = [self.visit(each) for each in join.kwargs]
        return self._call(write, join, values, separator)

    def _branch(self, statements: list[nodes.Node], start: _Position) -> tuple[list[nodes.Node], str]:
        self._place, self._is_in_array, self._last_text = start
        return self._visit_all(statements), self._place

    @property
    def _position(self) -> _Position:
        return self._place, self._is_in_array, self._last_text

    def _require_same(self, places: list[str], node: nodes.Node, what: str) -> None:
        for one, other in pairwise(places):
            if one != other:
                names = " or ".join(self._format.places[each].name for each in (one, other))
                raise Mistake(f"this {what} may end {names}, so what follows it cannot be escaped", node.lineno)

    def _visit_if(self, node: nodes.If) -> nodes.Node:
        start, ends = self._position, []
        for branch in (node, *node.elif_):
            branch.test = self.visit(branch.test)
            branch.body, end = self._branch(branch.body, start)
            ends.append(end)
        is_in_array = self._is_in_array
        node.else_, end = self._branch(node.else_, start)
        self._is_in_array = self._is_in_array if node.else_ else is_in_array
        self._require_same([*ends, end], node, "if")
        return node

    def _visit_for(self, node: nodes.For) -> nodes.Node:
        if node.recursive:
            raise Mistake("a loop cannot be recursive", node.lineno, "recursive")
        start, inside = self._position, list(node.find_all(nodes.Node))
        chars = sum(len(each.data) for each in inside if isinstance(each, nodes.TemplateData))
        steps = nodes.Const(len(inside) / _NODES_PER_STEP + chars / CHARS_PER_STEP)
        node.iter = self._call(loop_elements, node, self.visit(node.iter), steps)
        node.test = node.test and self.visit(node.test)
        outer, self._variables = self._variables, self._variables | {"loop"}
        node.body, after_body = self._branch(node.body, start)
        self._variables = outer
        node.else_, after_else = self._branch(node.else_, start)
        self._require_same([start[0], after_body, after_else], node, "loop")
        return node

    def _visit_assignblock(self, node: nodes.AssignBlock) -> nodes.Node:
        """What the block captures is plain text, which is escaped where the variable is written."""
        outer = self._format, self._position
        self._format, self._place = formats.TEXT, "start"
        self.generic_visit(node)
        self._format, (self._place, self._is_in_array, self._last_text) = outer
        return node

    def _visit_name(self, node: nodes.Name) -> nodes.Node:
        if node.name not in self._variables or node.name == "self":
            hints = {"null": "write none", "nil": "write none", "loop": "it exists only inside a for"}
            hint = hints.get(node.name, f"only {', '.join(ROOTS)} exist")
            raise Mistake(f"the variable {node.name} is unknown; {hint}", node.lineno, node.name)
        return node

    def _visit_nsref(self, node: nodes.NSRef) -> nodes.Node:
        if node.name not in self._namespaces:
            raise Mistake(
                f"only a namespace has fields that can be set, and {node.name} is none", node.lineno, node.name
            )
        return node

    def _visit_filter(self, node: nodes.Filter) -> nodes.Node:
        if not node.name[0].isidentifier():  # The compiler made it.
            return self.generic_visit(node)  # type: ignore[no-any-return]
        if node.name == "safe":
            raise Mistake("safe is not supported; to insert JSON from a string, use parse_json", node.lineno, "safe")
        _require_known("filter", node.name, FILTERS, node)
        _require_plain_arguments(node, node.name, FILTERS[node.name])
        if self._is_markup and node.name in ("e", "escape"):  # The value is escaped where it is written.
            node.name = "string"
        match node:
            case nodes.Filter(name="lower", node=nodes.Filter(name="string", node=nodes.Expr() as value)):
                node.node = value
            case nodes.Filter(name="map", args=[nodes.Const(value="e" | "escape") as name]) if self._is_markup:
                name.value = "string"
        index = _NAMED_BY_ARGUMENT.get(node.name, len(node.args))
        if index < len(node.args) and isinstance(named := node.args[index], nodes.Const):
            kind, known = ("filter", FILTERS) if node.name == "map" else ("test", TESTS)
            _require_known(kind, str(named.value), known, node)
        return self.generic_visit(node)  # type: ignore[no-any-return]

    def _visit_test(self, node: nodes.Test) -> nodes.Node:
        _require_known("test", node.name, TESTS, node)
        _require_plain_arguments(node, node.name, TESTS[node.name])
        return self.generic_visit(node)  # type: ignore[no-any-return]

    def _visit_call(self, node: nodes.Call) -> nodes.Node:
        match node.node:
            case nodes.Getattr(node=owner, attr=name):
                _require_known("method", name, _CALLABLE_METHODS, node)
                function, first = _CALLABLE_METHODS[name], [self.visit(owner)]
            case nodes.Name(name=name):
                _require_known("function", name, FUNCTIONS, node)
                function, first = FUNCTIONS[name], [nodes.Const(None)]
            case _:
                raise Mistake("only functions and methods can be called", node.lineno)
        _require_plain_arguments(node, name, function)
        call = self._call(function, node, *first, *map(self.visit, node.args))
        call.kwargs = [self.visit(each) for each in node.kwargs]
        return call

    def _visit_concat(self, node: nodes.Concat) -> nodes.Node:
        return self._call(concatenated, node, *map(self.visit, node.nodes))

    def _visit_compare(self, node: nodes.Compare) -> nodes.Node:
        for each in (node.expr, *(operand.expr for operand in node.ops)):
            if isinstance(each, nodes.Filter) and each.name in ("count", "length") and each.node:
                each.node = self._call(_or_empty, each, each.node)
        self.generic_visit(node)
        if node.ops[0].op in _ORDERINGS:
            node.expr = self._call(comparable, node, node.expr)
        for operand in node.ops:
            if not isinstance(operand.expr, nodes.Const) or isinstance(operand.expr.value, str):
                operand.expr = self._call(weighed, node, operand.expr)
            if operand.op in (*_ORDERINGS, "in", "notin"):
                operand.expr = self._call(comparable, node, operand.expr)
        return node

    def _visit_getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            return nodes.Getattr(node.node, node.arg.value, "load", lineno=node.lineno)
        if isinstance(node.arg, nodes.Slice):
            bounds = (each or nodes.Const(None) for each in (node.arg.start, node.arg.stop, node.arg.step))
            return self._call(sliced, node, node.node, *bounds)
        return node

    def _visit_tuple(self, node: nodes.Tuple) -> nodes.Node:
        """JSON has only arrays, and Python's tuples do not equal them."""
        self.generic_visit(node)
        return nodes.List(node.items, lineno=node.lineno) if node.ctx == "load" else node

    def _visit_pair(self, node: nodes.Pair) -> nodes.Node:
        self.generic_visit(node)
        node.key = self._call(as_text, node, node.key)
        return node


def _or_empty(value: Any) -> Any:
    """In a comparison, null and an absent field have the length 0."""
    return FILTERS["default"](value, [])


def _require_known(kind: str, name: str, known: Mapping[str, Any], node: nodes.Node) -> None:
    if name not in known:
        names = ", ".join(sorted(each for each in known if each.isidentifier()))
        raise Mistake(f"the {kind} {name} is unknown; the {kind}s are {names}", node.lineno, name)


def _require_plain_arguments(
    node: nodes.Filter | nodes.Test | nodes.Call, name: str, function: Callable[..., Any]
) -> None:
    """`function` takes the filtered value or the method's object first."""
    if node.dyn_args or node.dyn_kwargs:
        raise Mistake(f"{name} cannot take * or ** arguments", node.lineno, name)
    signature = _signature(function)
    passed = [None] * (1 + (next(iter(signature.parameters)) in _PASSED_BY_JINJA))
    keywords: Any = node.kwargs
    try:
        signature.bind(*passed, *node.args, **{each.key: None for each in keywords})
    except TypeError as error:
        raise Mistake(f"{name} has the wrong arguments: {error}", node.lineno, name) from None
