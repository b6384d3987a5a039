"""Jinja's sandbox, narrowed so that a template reaches JSON values and no attribute of a Python object."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.compiler import CodeGenerator
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace

from shared.actions.mask import MASKED
from shared.actions.templating.filters import FILTERS, TESTS, format_text
from shared.actions.templating.text import Missing, as_text, present
from shared.expressions import text_functions
from shared.expressions.arithmetic import OPERATIONS, calculate
from shared.expressions.references import find_header
from shared.expressions.work_limit import ExpressionFailed, spend, weighed

_LOOP_FIELDS = frozenset(
    ["index", "index0", "revindex", "revindex0", "first", "last", "length", "previtem", "nextitem"]
)
_GROUP_FIELDS = ("grouper", "list")
_ABSENT = object()


class Headers(dict[str, str]):
    """Finds a header by any spelling of its name, as expressions do."""

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and _field(self, name) is not _ABSENT


def _field(value: Any, name: Any) -> Any:
    """Returns _ABSENT if there is none."""
    if isinstance(name, str):
        if isinstance(value, Headers):
            return find_header(value, name, _ABSENT)
        if isinstance(value, dict):
            return value.get(name, _ABSENT)
        if isinstance(value, Namespace) and not name.startswith("_"):
            return getattr(value, name, _ABSENT)
        if isinstance(value, tuple) and name in _GROUP_FIELDS:
            return value[_GROUP_FIELDS.index(name)]
    elif isinstance(name, int) and isinstance(value, list | tuple | str):
        return value[name] if -len(value) <= name < len(value) else _ABSENT
    elif isinstance(name, int) and isinstance(value, dict):
        return value.get(as_text(name), _ABSENT)
    # What lay inside a masked value is masked too, and what lies inside an absent one is absent for the same reason.
    return value if isinstance(value, Undefined) or value == MASKED else _ABSENT


class _Generator(CodeGenerator):
    def _output_child_to_const(self, node: nodes.Expr, frame: Any, finalize: Any) -> str:
        """Jinja would evaluate a constant expression when the template is saved, outside all limits."""
        if not isinstance(node, nodes.TemplateData):
            raise nodes.Impossible
        return node.data


class JsonEnvironment(SandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset(OPERATIONS)
    intercepted_unops = frozenset("+-")

    def __init__(self) -> None:
        # The optimizer evaluates constant expressions too.
        super().__init__(undefined=Missing, optimized=False)
        self.filters, self.tests, self.globals = dict(FILTERS), dict(TESTS), {}

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _LOOP_FIELDS:
            return getattr(obj, attribute)
        found = _field(obj, attribute)
        if found is _ABSENT and attribute in ("length", "size") and isinstance(obj, list | str):
            raise ExpressionFailed(f"an array or a string has no field {attribute}. Write field | length.")
        return Missing(f"the field {attribute} is absent") if found is _ABSENT else found

    def getitem(self, obj: Any, argument: Any) -> Any:
        """The message does not name the field, since that name may be one of the sender's values."""
        spend(1)
        found = _field(obj, weighed(argument))
        return Missing("a field or an element is absent") if found is _ABSENT else found

    def is_safe_callable(self, obj: Any) -> bool:
        """The compiler turns the calls that are allowed into filters."""
        return False

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        left, right = present(left), present(right)
        if operator == "+" and isinstance(left, str) and isinstance(right, str):
            return text_functions.join("", [left, right])
        if operator == "+" and isinstance(left, list) and isinstance(right, list):
            spend((len(left) + len(right)) / 16)
            return left + right
        if operator == "%" and isinstance(left, str):
            return format_text(weighed(left), *(right if isinstance(right, list) else [right]))
        return calculate(operator, left, right)

    def call_unop(self, context: Context, operator: str, arg: Any) -> Any:
        return calculate(operator, 0, present(arg))

    def filter_for(self, function: Callable[..., Any]) -> str:
        """Registers the function as a filter. Its name starts with #, so that no template can call it."""
        self.filters[name := f"#{id(function)}"] = function
        return name


def loop_elements(value: Any, steps_each: float) -> Any:
    """Pays for a loop before it begins."""
    if value == MASKED:
        return [MASKED]
    if not isinstance(present(value), list | tuple | dict):
        raise ExpressionFailed("a loop needs an array or an object. For a field that may be null, write (field or []).")
    spend(len(value) * steps_each)
    return value


def concatenated(*values: Any) -> str:
    return text_functions.join("", [as_text(each) for each in values])


def get(value: Any, name: Any, default: Any = None) -> Any:
    found = _field(value, weighed(name))
    return default if found is _ABSENT or isinstance(found, Undefined) else found


def sliced(value: Any, start: Any, stop: Any, step: Any) -> Any:
    """Null stays null and an absent field stays absent, so that either can get a default."""
    if value is None or isinstance(value, Undefined):
        return value
    if not isinstance(value, str | list | tuple):
        raise ExpressionFailed("a slice, as in field[:10], needs a string or an array. For a number, add | string.")
    return weighed(value[start:stop:step])
