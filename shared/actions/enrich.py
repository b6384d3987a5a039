"""The `enrich` action, which adds fields to a body."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from pydantic import field_validator

from shared.actions.base import Draft, Step, Stop
from shared.body.spans import Edit, apply_edits, value_end, value_start, visit_children
from shared.body.syntax import Unreadable
from shared.body.values import dump
from shared.ids import created_at
from shared.model.base import FieldPath
from shared.model.setting import setting

Additions = dict[str, str]
"""The paths to add, each with the JSON text of its value."""

_MAX_ADDED_CHARS = 2**25


class _Edits(list[Edit]):
    """A list of edits with a size limit, because an array of many tiny objects could grow to many times its size."""

    _added_chars = 0

    def add(self, edit: Edit) -> None:
        self._added_chars += len(edit.text)
        if self._added_chars > _MAX_ADDED_CHARS:
            raise Unreadable("the body holds so many objects that the additions would exceed 32 MiB")
        self.append(edit)


class Enrich(Step):
    """Adds fields."""

    add_timestamp: bool = setting("Add the time of arrival as _timestamp", False)
    """The time at which the job was accepted, in UTC. It is the same on every attempt."""
    add_request_id: bool = setting("Add the job's id as _requestId", False)
    """The same id as in the header webhook-id."""
    constants: dict[FieldPath, Any] = setting("Constants", {}, alias="set", max_length=500)
    """Values by field. Each is JSON, such as "shop", 42 or true, and replaces what is there."""

    @field_validator("constants")
    @classmethod
    def _do_not_overlap(cls, constants: dict[str, Any]) -> dict[str, Any]:
        paths = {field.removeprefix("$."): value for field, value in constants.items()}
        if inside := [path for path in paths if _below(paths, path)]:
            raise ValueError(f"sets both {inside[0]} and a field inside it")
        return paths

    @cached_property
    def _constant_additions(self) -> Additions:
        return {path: dump(value) for path, value in self.constants.items()}

    def apply(self, draft: Draft) -> str | Stop:
        additions = dict(self._constant_additions)
        if self.add_timestamp:
            additions["_timestamp"] = f'"{created_at(draft.job_id).isoformat(timespec="milliseconds")[:-6]}Z"'
        if self.add_request_id:
            additions["_requestId"] = f'"{draft.job_id}"'
        start = value_start(draft.text)
        if draft.text[start] not in "{[":
            return Stop("failed", "fields can only be added to an object, or to the objects in an array")
        edits = _Edits()
        _add(draft.text, start, additions, edits)
        return apply_edits(draft.text, edits)


def _below(additions: Additions, key: str) -> Additions:
    prefix = key + "."
    return {path[len(prefix) :]: value for path, value in additions.items() if path.startswith(prefix)}


def _add(text: str, start: int, additions: Additions, edits: _Edits) -> int:
    """Collects the edits for the value at `start`, and returns the offset at which that value ends."""
    if text[start] == "[":
        return visit_children(text, start, lambda _, element: _add(text, element, additions, edits))
    if text[start] != "{":
        return value_end(text, start)
    absent, last_end = dict(additions), start + 1

    def visit(key: str, child: int) -> int:
        nonlocal last_end
        inner = _below(additions, key)
        for path in (key, *(f"{key}.{rest}" for rest in inner)):
            absent.pop(path, None)
        if inner and text[child] in "{[":
            last_end = _add(text, child, inner, edits)
        else:
            last_end = value_end(text, child)
            if inner or key in additions:
                edits.add(Edit(child, last_end, additions.get(key) or f"{{{_members(inner)}}}"))
        return last_end

    end = visit_children(text, start, visit)
    if absent:
        edits.add(Edit(last_end, last_end, ("," if last_end > start + 1 else "") + _members(absent)))
    return end


def _members(additions: Additions) -> str:
    keys = dict.fromkeys(path.partition(".")[0] for path in additions)
    return ",".join(f"{dump(key)}:{additions.get(key) or '{' + _members(_below(additions, key)) + '}'}" for key in keys)
