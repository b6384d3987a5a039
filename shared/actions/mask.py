"""The `mask` action, which hides values. If it is unclear whether a field means a key, the key's value is hidden."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from urllib.parse import quote, unquote_plus

from shared.actions.base import Draft, Fields, Step
from shared.actions.mask_fields import ANY_DEPTH, Paths, after, name_an_index, normalize, read_fields
from shared.body.spans import STRING, Edit, apply_edits, unquote, value_end, value_start, visit_children
from shared.body.syntax import is_json
from shared.body.values import dump
from shared.model.setting import setting

MASKED = "***MASKED***"
MASKED_JSON = dump(MASKED)
URL_PARAMETER = re.compile(r"(?<=[?&#])([^=&#?\s]{1,200})=([^&#\s]+)")

_STRING_OR_KEY = re.compile(rf"({STRING})([ \t\r\n]*:[ \t\r\n]*)?")
_JSON_IN_STRING = re.compile(r'"(?: |\ufeff|\\[nrt])*+(?:[{[]|\\["u])')
_OBJECT_IN_TEXT = re.compile(r'\{(?:\s|\\++[nrt])*+\\*+"(?!\Z)')
"""The start of an object that has a key, however often it has been escaped."""
_STARTS_LIKE_JSON = re.compile(r"[\s\[]*\{|\s*\[.*\{")
_QUOTED_KEY = re.compile(r"""["']([^"'\\]{1,200})\\*["']\s*:""")
_SEPARATORS = r"[-_ .\[\]]*+"
_END_OF_NAME = r"""[-_ \]]*+(?:[.\[]|\\*+["'])"""
_WRAPPERS = ("body", "payload")
"""The names that expressions and jobs give the body. A path may start with one, unless the body has such a key."""
_MAX_STRING_LEVELS = 10


class Mask(Step):
    """Hides values."""

    fields: Fields = setting("Fields", ..., placeholder="password")
    """A name is hidden at every depth, and user.email only there. Patterns such as *_token work too."""

    @cached_property
    def _names(self) -> frozenset[str]:
        return read_fields(self.fields)[0]

    @cached_property
    def _paths(self) -> Paths:
        return read_fields(self.fields)[1]

    @cached_property
    def paths(self) -> Paths:
        """Every path that a field may mean, bare names included."""
        unwrapped = {path[1:] for path in self._paths if path[0] in _WRAPPERS and path[1:]}
        return self._paths | unwrapped | {(ANY_DEPTH, name) for name in self._names}

    @cached_property
    def _name_endings(self) -> list[re.Pattern[str]] | None:
        """Patterns that find, in lower-cased ASCII text, every string that could hold a masked key.

        None if a name has characters other than ASCII letters and digits.
        """
        if not all(re.fullmatch("[a-z][a-z0-9]*", name) for name in self._names):
            return None
        return [re.compile(_SEPARATORS.join(name) + _END_OF_NAME) for name in self._names]

    def apply(self, draft: Draft) -> str:
        return apply_edits(draft.text, self.edits(draft.text))

    def edits(self, text: str) -> list[Edit]:
        return self._edits(text, self._paths and self._paths | self._unwrapped_paths(text), 0)

    def hides(self, *keys: str) -> bool:
        """Whether the value that these keys lead to from the root is hidden."""
        return any(map(self._has_name, keys)) or () in after(self._paths, ".".join(keys))

    def hides_label(self, field: str) -> bool:
        """Whether the mask hides a field that labels a job. The field is a header's name or a dotted path."""
        return self.hides(field) or self.hides("headers", field)

    def mask_text(self, part: str, key: str, value: str) -> str:
        """Masks the value of a header or query parameter. `part` is `headers` or `query`, as a field may say."""
        paths = after(self._paths, key) | after(self._paths, f"{part}.{key}") if self._paths else self._paths
        if self._has_name(key) or () in paths:
            return MASKED
        if value.lstrip().startswith(("{", "[", '"')):
            return self._inside(value, paths | self._paths, 1) or value
        if '"' in value:
            value = self._objects_in(value, paths | self._paths, 1) or value
        return URL_PARAMETER.sub(self._mask_parameter, value) if "=" in value else value

    def _mask_parameter(self, parameter: re.Match[str]) -> str:
        value = unquote_plus(parameter[2])
        masked = self.mask_text("query", unquote_plus(parameter[1]), value)
        return parameter[0] if masked == value else f"{parameter[1]}={quote(masked, safe='*')}"

    def _has_name(self, key: str) -> bool:
        """A flattened key, such as a form's card[number], is hidden by any of its parts."""
        name = normalize(key)
        return not self._names.isdisjoint(name.split(".")) or name.replace(".", "") in self._names

    def _unwrapped_paths(self, text: str) -> Paths:
        wrapped = [path for path in self._paths if path[0] in _WRAPPERS and path[1:]]
        keys = _top_level_names(text) if wrapped else set()
        return frozenset(path[1:] for path in wrapped if path[0] not in keys)

    def _edits(self, text: str, paths: Paths, level: int) -> list[Edit]:
        """`level` is the number of JSON strings that this text was nested in."""
        edits = self._edits_by_path(text, paths, level) if paths else []
        if not self._names:
            return edits
        # A path and a name may both edit one string. The path's edit already masks the names inside that string, so it
        # is kept, unless the name's edit hides the whole string.
        by_start = {edit.start: edit for edit in edits}
        for edit in self._edits_by_name(text, level):
            if edit.text == MASKED_JSON or edit.start not in by_start:
                by_start[edit.start] = edit
        return list(by_start.values())

    def _edits_by_path(self, text: str, paths: Paths, level: int) -> list[Edit]:
        edits: list[Edit] = []

        def descend(start: int, paths: Paths) -> int:
            if paths and () not in paths and text[start] in "{[":
                if text[start] == "[" and not name_an_index(paths):
                    return visit_children(text, start, lambda _, element: descend(element, paths))
                return visit_children(text, start, lambda key, child: descend(child, after(paths, key)))
            end = value_end(text, start)
            if () in paths:
                edits.append(Edit(start, end, MASKED_JSON))
            elif paths:
                edits.extend(self._edits_in_string(text, start, end, paths, level))
            return end

        descend(value_start(text), paths)
        return edits

    def _edits_by_name(self, text: str, level: int) -> Iterator[Edit]:
        covered = 0
        for string in self._candidates(text):
            if string.start() < covered:
                continue
            if string[2]:
                if self._has_name(unquote(string[1])):
                    covered = value_end(text, string.end())
                    yield Edit(string.end(), covered, MASKED_JSON)
            elif _may_hold_json(text, *string.span()):
                yield from self._edits_in_string(text, *string.span(), frozenset(), level)

    def _edits_in_string(self, text: str, start: int, end: int, paths: Paths, level: int) -> list[Edit]:
        masked = _may_hold_json(text, start, end) and self._inside(unquote(text[start:end]), paths, level + 1)
        return [Edit(start, end, dump(masked))] if masked else []

    def _inside(self, text: str, paths: Paths, level: int) -> str | None:
        """Masks JSON that travels in a string, as the message of AWS SNS does. Returns None if nothing is hidden.

        JSON that is cut off or malformed cannot be edited, so the whole string is hidden if it has a masked key.
        """
        if level > _MAX_STRING_LEVELS:
            return MASKED
        text = text.removeprefix("\ufeff")
        if is_json(text):
            return apply_edits(text, edits) if (edits := self._edits(text, paths, level)) else None
        if _STARTS_LIKE_JSON.match(text):
            return MASKED if self._has_masked_key(text, paths) else None
        return self._objects_in(text, paths, level)

    def _objects_in(self, text: str, paths: Paths, level: int) -> str | None:
        """The same for JSON objects that stand in other text, such as an error message that quotes a request."""
        edits, end = list[Edit](), 0
        while found := _OBJECT_IN_TEXT.search(text, end):
            start = found.start()
            if not (end := _end_of_json(text, start)):
                if self._has_masked_key(text[start:], paths):
                    return MASKED
                break
            if masked := self._inside(text[start:end], paths, level):
                edits.append(Edit(start, end, masked))
        return apply_edits(text, edits) if edits else None

    def _has_masked_key(self, malformed: str, paths: Paths) -> bool:
        last_names = frozenset(path[-1:] for path in paths)
        return any(self._has_name(key) or () in after(last_names, key) for key in _QUOTED_KEY.findall(malformed))

    def _candidates(self, text: str) -> Iterator[re.Match[str]]:
        """Finds, in order, the strings that may hold a masked key: all, unless a quick search rules most out."""
        if self._name_endings is None or not text.isascii() or ("\\" in text and "\\u" in text):
            yield from _STRING_OR_KEY.finditer(text)
            return
        lowered, position = text.lower(), 0
        for hit in sorted(match.start() for pattern in self._name_endings for match in pattern.finditer(lowered)):
            if hit >= position and (string := _STRING_OR_KEY.match(text, _opening_quote(text, hit))):
                position = string.end()
                yield string


@lru_cache(1000)
def mask_of(fields: tuple[str, ...]) -> Mask:
    return Mask.model_construct(fields=list(fields))  # Together they may exceed one mask's limit.


def _may_hold_json(text: str, start: int, end: int) -> bool:
    """Judges the value between these offsets, without decoding it."""
    return text[start] == '"' and bool(_JSON_IN_STRING.match(text, start) or _OBJECT_IN_TEXT.search(text, start, end))


def _end_of_json(text: str, start: int) -> int:
    """Returns 0 if no valid JSON begins there."""
    try:
        end = value_end(text, start)
    except (ValueError, RecursionError):
        return 0
    return end if is_json(text[start:end]) else 0


def _top_level_names(text: str) -> set[str]:
    """Returns the normalized first names of the keys of an object, or of the objects in an array."""
    names = set()

    def visit(key: str, start: int) -> int:
        names.add(normalize(key).partition(".")[0])
        return value_end(text, start)

    def visit_root(_: str, start: int) -> int:
        if text[start] not in "{[":
            return value_end(text, start)
        return visit_children(text, start, visit if text[start] == "{" else visit_root)

    visit_root("", value_start(text))
    return names


def _opening_quote(text: str, inside: int) -> int:
    """Finds a string's opening quote from inside it. Every other quote on the way back follows a backslash."""
    position = text.rfind('"', 0, inside)
    while position > 0 and text[position - 1] == "\\":
        position = text.rfind('"', 0, position)
    return position
