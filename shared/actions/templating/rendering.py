"""Compiles a template, and renders it."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from functools import cached_property, lru_cache
from traceback import walk_tb
from typing import Any

from jinja2 import TemplateSyntaxError, UndefinedError, nodes

from shared.actions.templating.compiler import Compiler
from shared.actions.templating.environment import Headers, JsonEnvironment
from shared.actions.templating.flows import flows_in
from shared.actions.templating.formats import FORM, JSON, XML, format_of
from shared.actions.templating.forms import prepare_form
from shared.actions.templating.mistake import Mistake
from shared.actions.templating.references import references_in
from shared.expressions.arithmetic import MAX_DIGITS
from shared.expressions.references import Flow
from shared.expressions.work_limit import MAX_TEXT_CHARS, ExpressionFailed, NeedsSandbox, limited

_ENVIRONMENT = JsonEnvironment()
_FILE_NAME = "<template>"
_OTHER_ENCODING = re.compile(r"""<\?xml\s[^<>]*?encoding\s*=\s*["'](?!utf-8["'])""", re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")


class CompiledTemplate:
    def __init__(self, source: str, content_type: str) -> None:
        self._source, self._format = source, format_of(content_type)
        _check_numbers(source)
        tree = _ENVIRONMENT.parse(source)
        self.references = references_in(tree)
        if self._format is JSON:
            _check_fixed_json(tree)
        elif self._format is FORM:
            prepare_form(tree)
        elif self._format is XML and (found := _OTHER_ENCODING.search(source)):
            line = source.count("\n", 0, found.end()) + 1
            raise Mistake('the result is sent as UTF-8, so write encoding="UTF-8"', line)
        tree = Compiler(_ENVIRONMENT, self._format, tree).visit(tree)
        self._template = _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT))

    @property
    def is_json(self) -> bool:
        return self._format is JSON

    @cached_property
    def flows(self) -> set[Flow]:
        """A result that is not JSON has no fields, and so no flows."""
        return flows_in(_ENVIRONMENT.parse(self._source)) if self.is_json else set()

    def render(self, scope: dict[str, Any]) -> str:
        """Raises ExpressionFailed and, under `work_limit.inline`, NeedsSandbox."""
        return limited(lambda: self._finished(self._text(scope | {"headers": Headers(scope["headers"])})))

    def _finished(self, text: str) -> str:
        if not text.strip():
            raise ExpressionFailed("the result is empty, so there is nothing to send. A filter can end such a job.")
        return self._format.finish(text)

    def _text(self, scope: dict[str, Any]) -> str:
        pieces, chars = [], 0
        try:
            for piece in self._template.root_render_func(self._template.new_context(scope, shared=True)):
                pieces.append(piece)
                if (chars := chars + len(piece)) > MAX_TEXT_CHARS:
                    raise ExpressionFailed(f"the result has more than {MAX_TEXT_CHARS:,} characters.")
        except (NeedsSandbox, MemoryError):
            raise
        except Exception as error:
            raise ExpressionFailed(self._place_of(error) + _cause_of(error)) from None
        return "".join(pieces)

    def _place_of(self, error: Exception) -> str:
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE_NAME]
        return f"in line {self._template.get_corresponding_lineno(lines[-1])}, " if lines else ""


def _cause_of(error: Exception) -> str:
    """Python's own messages are left out, since they may quote a value."""
    if isinstance(error, ExpressionFailed):
        return str(error)
    if isinstance(error, UndefinedError):
        return f"{str(error).rstrip('.')}. Test it with if, or give it a default, as in field | default('')."
    if isinstance(error, RecursionError):
        return "a value is nested too deeply."
    return "a filter, a method or an operator got a kind of value that it does not take."


@lru_cache(1000)
def compiled(source: str, content_type: str) -> CompiledTemplate:
    """Raises ValueError, with the cause and its position."""
    try:
        return CompiledTemplate(source, content_type)
    except TemplateSyntaxError as error:
        cause = (error.message or "").encode(errors="backslashreplace").decode().rstrip(".")
        raise ValueError(f"has a mistake in {_position(source, error)}: {cause}") from None
    except (RecursionError, SyntaxError, MemoryError):  # Python's compiler has limits of its own.
        raise ValueError("is nested too deeply, or repeats an argument") from None


def _position(source: str, error: TemplateSyntaxError) -> str:
    line = "".join(_LINE_END.split(source)[error.lineno - 1 : error.lineno])
    word = error.word if isinstance(error, Mistake) else ""
    if word and (found := re.search(rf"(?:{{[{{%]|^(?!.*{{[{{%]))(?:(?![}}%]}}).)*?\b({re.escape(word)})\b", line)):
        return f"line {error.lineno}, column {found.start(1) + 1}"
    return f"line {error.lineno}"


def _check_numbers(source: str) -> None:
    """Jinja reads a fraction as a float."""
    for line, kind, text in _ENVIRONMENT.lex(source):
        if kind == "integer" and len(text) > MAX_DIGITS:
            raise Mistake(f"a number may have at most {MAX_DIGITS:,} digits", line)
        if kind == "float" and (len(text) > 100 or not _is_exact(text)):
            raise Mistake(f"the number would be rounded; write ('{text[:100]}' | float)", line, text)


def _is_exact(text: str) -> bool:
    try:
        return Decimal(repr(float(text))) == Decimal(text)
    except ArithmeticError:
        return False


def _check_fixed_json(tree: nodes.Template) -> None:
    """Refuses a template without branches or loops whose own text is not JSON, whatever its values are."""
    if not all(isinstance(each, nodes.Output | nodes.Assign | nodes.AssignBlock) for each in tree.body):
        return
    children = [child for each in tree.body if isinstance(each, nodes.Output) for child in each.nodes]
    if not children or any(isinstance(each, nodes.CondExpr | nodes.Const) for each in children):
        return
    text, starts, place = "", [], "start"
    for child, following in zip(children, [*children[1:], None], strict=True):
        starts.append((len(text), child.lineno))
        is_key = isinstance(following, nodes.TemplateData) and following.data.lstrip().startswith(":")
        if isinstance(child, nodes.TemplateData):
            text, place = text + child.data, JSON.follow(place, child.data)[0]
        else:
            text += '""' if is_key and place == "start" else "1"
    try:
        json.loads(text, strict=False, parse_int=len)
    except json.JSONDecodeError as error:
        start, line = max(each for each in starts if each[0] <= error.pos)
        line += text.count("\n", start, error.pos)
        raise Mistake(f"it is not valid JSON: {error.msg.removesuffix(' at')}", line) from None
