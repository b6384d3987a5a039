"""The `transform` action, which changes the case of strings or trims them."""

from __future__ import annotations

from functools import cached_property
from typing import Self

from pydantic import model_validator

from shared.actions.base import Draft, Fields, Step
from shared.body.fields import Paths, find_spans, paths_of
from shared.body.spans import Edit, apply_edits, unquote, value_end, visit_children
from shared.body.values import dump
from shared.model.setting import setting


class Transform(Step):
    """Changes the case of text, or trims it."""

    fields: Fields = setting("Fields", ..., placeholder="user.email")
    """Dotted paths, such as user.email or items[*].sku."""
    uppercase: bool = setting("Uppercase", False)
    """Change the text to upper case."""
    lowercase: bool = setting("Lowercase", False)
    """Change the text to lower case."""
    trim: bool = setting("Trim", False)
    """Remove white space from both ends."""

    @model_validator(mode="after")
    def _does_one_thing_to_case(self) -> Self:
        if self.uppercase and self.lowercase:
            raise ValueError("cannot have both uppercase and lowercase")
        if not (self.uppercase or self.lowercase or self.trim):
            raise ValueError("needs uppercase, lowercase or trim")
        return self

    @cached_property
    def _paths(self) -> Paths:
        return paths_of(self.fields)

    @cached_property
    def _paths_from_body(self) -> Paths:
        """The paths without a leading `body.`, which people copy from expressions. Used if the others find nothing."""
        return paths_of(field.removeprefix("body.") for field in self.fields if field.startswith("body."))

    def apply(self, draft: Draft) -> str:
        text, edits = draft.text, []

        def visit(_: str, start: int) -> int:
            if text[start] == "[":
                return visit_children(text, start, visit)
            end = value_end(text, start)
            if text[start] == '"' and (new := self._change(old := unquote(text[start:end]))) != old:
                edits.append(Edit(start, end, dump(new)))
            return end

        for start, _ in find_spans(text, self._paths) or find_spans(text, self._paths_from_body):
            visit("", start)
        return apply_edits(text, edits)

    def _change(self, value: str) -> str:
        if self.trim:
            value = value.strip()
        return value.upper() if self.uppercase else value.lower() if self.lowercase else value
