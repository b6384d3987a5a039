"""Reads YAML into values, and keeps each value's line. A scalar is text unless JSON has it as another type."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.reader import ReaderError
from yaml.resolver import BaseResolver

from fanpost.pipelines_file.variables import Substitution
from shared.body.values import parse

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?\Z")
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)\})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SWITCHES = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_UNQUOTED = "unquoted"
_TAGS = (
    _UNQUOTED,
    BaseResolver.DEFAULT_SCALAR_TAG,
    BaseResolver.DEFAULT_SEQUENCE_TAG,
    BaseResolver.DEFAULT_MAPPING_TAG,
)
_PASTED = {b"\xc2\xa0": "replace the no-break space with a plain one", b"```": "remove the Markdown fence"}
_MAX_LEVELS = 100
_MAX_REPEATED_CHARS = 50_000_000
_CHARS_FOR_A_VALUE = 100  # What a repeated value counts toward that limit, besides its text.

StandIn = Callable[[str], str | None]
"""Returns the value for a field whose variable is not set, or None if that is a mistake."""


class Mistake(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line, self.message = line, message


class _Composer(Composer, BaseResolver):
    """Builds nodes in Python from a loader's events, because libyaml's composer overflows the stack on deep nesting.

    The events come from libyaml if PyYAML has it, because only libyaml accepts tabs wherever YAML allows them.
    PyYAML does not document how `Composer` reads events, so tests/libraries/test_pyyaml.py checks both loaders.
    """

    def __init__(self, data: bytes) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        loader = yaml.CBaseLoader(data) if yaml.__with_libyaml__ else yaml.BaseLoader(data)
        self.check_event, self.peek_event, self.get_event = loader.check_event, loader.peek_event, loader.get_event

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode:
            return _UNQUOTED if implicit[0] else self.DEFAULT_SCALAR_TAG
        return self.DEFAULT_SEQUENCE_TAG if kind is yaml.SequenceNode else self.DEFAULT_MAPPING_TAG


def read_documents(data: bytes) -> list[Document]:
    """Returns the documents that are not empty. Raises Mistake."""
    roots = []
    try:
        composer = _Composer(data)
        while composer.check_node():
            roots.append(composer.get_node())
    except yaml.MarkedYAMLError as error:
        raise _syntax_mistake(error, data) from None
    except ReaderError as error:
        raise Mistake(data[: error.position].count(b"\n") + 1, f"{error.reason}: save the file as UTF-8") from None
    except RecursionError:
        raise Mistake(1, "the file is nested too deeply") from None
    return [Document(root) for root in roots if root and root.value != ""]


def _syntax_mistake(error: yaml.MarkedYAMLError, data: bytes) -> Mistake:
    problem = re.sub(r"(undefined alias) .*", r"\1", error.problem or "")  # The name may be an unquoted secret.
    start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    fix = "indent evenly, with spaces and no tabs, and quote text that holds any of : # * { ["
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # The line before is searched too, because the parser may notice pasted characters one line late.
    for number, text in list(enumerate(data.splitlines(), 1))[max(line - 2, 0) : line]:
        if cause := next((cause for mark, cause in _PASTED.items() if mark in text), None):
            return Mistake(number, cause)
    return Mistake(line, f"{problem}{start}; {fix}")


def _mistake_at(node: yaml.Node, message: str) -> Mistake:
    return Mistake(node.start_mark.line + 1, message)


class Document:
    """One YAML document. Fields are named as the API names them, as in `pipelines[0].subscribers[1].url`."""

    def __init__(self, root: yaml.Node) -> None:
        self._root = root
        self._lines = {"": root.start_mark.line + 1}
        self._visited: set[yaml.Node] = set()
        self._repeated_chars = 0
        self._expected: Mapping[str, str] = {}
        self._stand_in: StandIn | None = None
        self.substitutions: dict[str, Substitution] = {}
        self.texts_with_dollar: dict[str, str] = {}

    def value(self, expected: Mapping[str, str], stand_in: StandIn | None = None) -> Any:
        """Returns the document's value.

        `expected` maps fields to pydantic's type errors, which decide whether `no` or `2024` is text there.
        """
        self._expected, self._stand_in, self._visited, self._repeated_chars = expected, stand_in, set(), 0
        return self._value(self._root, "", 0)

    def line_of(self, field: str) -> int:
        """Returns the field's line or, if the field is absent, the line of its nearest parent."""
        while field not in self._lines:
            field = field[: max(field.rfind("."), field.rfind("["), 0)]
        return self._lines[field]

    def _value(self, node: yaml.Node, field: str, level: int) -> Any:
        self._check_tag_and_limits(node, level)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, field)
        if isinstance(node, yaml.SequenceNode):
            self._lines |= {f"{field}[{index}]": item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self._value(item, f"{field}[{index}]", level + 1) for index, item in enumerate(node.value)]
        members = {}
        for name, (key, child) in self._members(node, level).items():
            self._lines[inner := f"{field}.{name}" if field else name] = key.start_mark.line + 1
            members[name] = self._value(child, inner, level + 1)
        return members

    def _check_tag_and_limits(self, node: yaml.Node, level: int) -> None:
        if node.tag not in _TAGS:
            raise _mistake_at(node, "tags are not supported: quote text that starts with !")
        if node in self._visited:
            self._repeated_chars += _CHARS_FOR_A_VALUE + len(node.value)
        self._visited.add(node)
        if level > _MAX_LEVELS or self._repeated_chars > _MAX_REPEATED_CHARS:
            raise _mistake_at(node, "this is nested too deeply, or aliases repeat it too often")

    def _members(self, node: yaml.Node, level: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode):
            raise _mistake_at(node, "only a mapping can be merged with <<")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, child in node.value:
            self._check_tag_and_limits(key, level)
            if not isinstance(key, yaml.ScalarNode):
                raise _mistake_at(key, "a key must be text: quote a value that starts with { or [")
            if key.value == "<<" and key.tag == _UNQUOTED:
                for source in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    self._check_tag_and_limits(source, level + 1)
                    merged = self._members(source, level + 1) | merged
            elif key.value in own:
                raise _mistake_at(key, f"{key.value} is already set on line {own[key.value][0].start_mark.line + 1}")
            else:
                own[key.value] = key, child
        return merged | own

    def _scalar(self, node: yaml.ScalarNode, field: str) -> Any:
        text = self._substituted(node, field) if "$" in node.value else node.value
        expected = self._expected.get(field)
        literal, word = node.tag == _UNQUOTED and text == node.value, text.lower()
        if literal and word in _WORDS and _WORDS[word] is None:
            return {"list_type": [], "dict_type": {}}.get(expected or "")
        if expected == "string_type":
            return text
        if expected == "bool_type":
            return _SWITCHES.get(word, text)
        if NUMBER.match(text) and (literal or expected in ("int_type", "float_type")):
            return parse(text)
        return _WORDS.get(word, text) if literal else text

    def _substituted(self, node: yaml.ScalarNode, field: str) -> str:
        names = [match["name"] for match in _VARIABLE.finditer(node.value) if match[0] != "$${"]
        if not all(names):
            raise _mistake_at(node, "write a variable as ${NAME}, or $${ for the text ${")
        values = {name: os.environ.get(name, "") for name in names}
        if missing := [name for name, value in values.items() if not value]:
            if self._stand_in and (text := self._stand_in(field)) is not None:
                return text
            raise _mistake_at(node, f"set the environment variable {missing[0]}, which is missing or empty")
        self.texts_with_dollar[field] = node.value
        if values:
            self.substitutions[field] = Substitution(node.value, values)
        return _VARIABLE.sub(lambda match: values.get(match["name"], "${"), node.value)
