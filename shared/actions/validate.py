"""The `validate` action, which fails a job that lacks required fields or breaks a JSON Schema."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, Self

import jsonschema_rs
from pydantic import field_validator, model_validator

from shared.actions.base import Draft, Step, Stop
from shared.actions.schema_recursion import is_recursive
from shared.body.fields import Paths, find_values, paths_of
from shared.body.syntax import Unreadable
from shared.model.base import FieldPath
from shared.model.setting import setting

_MAX_SCHEMA_ERRORS = 10
_FULLY_REPORTED_CHARS = 2**15
_MAX_DIGITS = 1000
# Escaped backslashes and whole pairs are matched only so that they are stepped over.
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


def _refuse_remote(uri: str) -> Any:
    raise ValueError("remote references are not fetched")


def _compile(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    # In error messages, jsonschema_rs writes the `mask` text in place of the offending value.
    return jsonschema_rs.validator_for(schema, retriever=_refuse_remote, mask="the value", validate_formats=True)


def _dotted(path: list[str | int]) -> str:
    return ".".join(map(str, path)) or "the root"


def _bounded(number: str) -> str:
    """Refuses a huge number, because jsonschema_rs expands numbers in full and 1e999999 would cost milliseconds."""
    if len(number) > _MAX_DIGITS or abs(int(number.lower().partition("e")[2] or 0)) > _MAX_DIGITS:
        raise Unreadable(f"a number has more than {_MAX_DIGITS} digits, which is too many to check against a schema")
    return number


_DECODER = json.JSONDecoder(
    parse_int=lambda number: int(_bounded(number)), parse_float=lambda number: Decimal(_bounded(number))
)


def _instance(text: str) -> Any:
    """Parses the body, with one other character in place of each lone surrogate, which jsonschema_rs refuses."""
    valid = text.encode(errors="backslashreplace").decode()
    return _DECODER.decode(_LONE_SURROGATE.sub(lambda match: match[1] or r"\ufffd", valid))


class Validate(Step):
    """Fails a job that lacks a field or breaks a schema."""

    effect = "checks"
    required_fields: list[FieldPath] = setting("Required fields", [], placeholder="user.id", max_length=500)
    """Dotted paths that must be present and not null."""
    json_schema: dict[str, Any] | None = setting("JSON Schema", alias="schema", placeholder='{"type": "object"}')
    """The whole body must match it."""

    @field_validator("json_schema")
    @classmethod
    def _is_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        try:
            _compile(schema or {})
        except jsonschema_rs.ValidationError as error:
            raise ValueError(f"is not a valid JSON Schema at {_dotted(error.instance_path)}: {error.message}") from None
        except jsonschema_rs.ReferencingError as error:
            raise ValueError(f"is not a valid JSON Schema: {error}") from None
        return schema

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs requiredFields or schema")
        return self

    @cached_property
    def _required(self) -> dict[str, Paths]:
        return {field: paths_of([field, field.removeprefix("body.")]) for field in self.required_fields}

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return _compile(self.json_schema or {})

    @property
    def needs_sandbox(self) -> bool:
        """Each level of a body may be checked once for each branch of a recursive schema, which is exponential."""
        return self._is_recursive

    @cached_property
    def _is_recursive(self) -> bool:
        return is_recursive(self.json_schema or {})

    def apply(self, draft: Draft) -> str | Stop:
        problems = [*self._missing(draft), *self._violations(draft)]
        return Stop("failed", "; ".join(problems)) if problems else draft.text

    def _missing(self, draft: Draft) -> list[str]:
        if not self._required or (body := draft.scope["body"]) == []:
            return []
        missing = [field for field, paths in self._required.items() if None in find_values(body, paths)]
        return [f"required fields are absent or null: {', '.join(missing)}"] if missing else []

    def _violations(self, draft: Draft) -> list[str]:
        if self.json_schema is None:
            return []
        if self._validator.is_valid(instance := _instance(draft.text)):
            return []
        errors = self._errors(instance, len(draft.text))
        return [
            # A masked object's keys are part of its value, and both paths and messages can name keys.
            f"the schema's rule {_dotted(error.schema_path)} is broken"
            if draft.has_secrets and error.schema_path[-1:] != ["required"]
            else f"at {_dotted(error.schema_path[:-1] if draft.has_secrets else error.instance_path)}, {error.message}"
            for error in errors
        ] or ["the body does not match the schema"]

    def _errors(self, instance: Any, size_chars: int) -> list[jsonschema_rs.ValidationError]:
        """A large body gets only its first error, because jsonschema_rs builds all at once, at over a kilobyte each."""
        has_branches = re.search('"(any|one)Of"', json.dumps(self.json_schema))
        if size_chars <= _FULLY_REPORTED_CHARS and not (has_branches and self._is_recursive):
            return list(islice(self._validator.iter_errors(instance), _MAX_SCHEMA_ERRORS))
        # The error of an anyOf or oneOf holds all those of its branches.
        if not has_branches:
            try:
                self._validator.validate(instance)
            except jsonschema_rs.ValidationError as error:
                return [error]
        return []
