"""Declares a setting once, for the API, the OpenAPI document, the CLI, `export` and the dashboard.

A setting is a model's field. Its docstring is its help, and a `Secrecy` annotation makes it secret. `setting` puts the
rest into the field's JSON Schema, from which the CLI builds its flags and the dashboard its forms.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel


def setting(
    label: str,
    default: Any = None,
    *,
    fallback: Any = None,
    placeholder: str | None = None,
    turns_on: str | None = None,
    metavar: str | None = None,
    opposite: str | None = None,
    is_state: bool = False,
    has_own_input: bool = False,
    **constraints: Any,
) -> Any:
    """Returns the field. `constraints` are those of pydantic's `Field`.

    `fallback` is the value that applies while the setting is null, and is not stored.
    `placeholder` tells in a form what leaving the setting empty means, or gives an example.
    `turns_on` is the API's name of a boolean setting, which becomes true when this one is given without it.
    `metavar` names the value in a command's help. `opposite` is the flag that turns a boolean setting off.
    `is_state` marks what operators switch with commands and buttons. It has no flag or form field, and `apply` leaves
    it alone unless the file names it.
    `has_own_input` marks a setting whose flags and form fields are written by hand.
    """
    extra = {
        "x-fallback": fallback,
        "x-placeholder": placeholder,
        "x-turns-on": turns_on,
        "x-metavar": metavar,
        "x-opposite": opposite,
        "x-state": is_state or None,
        "x-own-input": has_own_input or None,
    }
    given = {name: value for name, value in extra.items() if value is not None}
    return Field(default, title=label, json_schema_extra=given, **constraints)


@cache
def hints(model: type[BaseModel], hint: str) -> dict[str, Any]:
    """Returns the value of a hint, such as `x-fallback`, for each field that has it."""
    extras = {name: field.json_schema_extra for name, field in model.model_fields.items()}
    return {name: extra[hint] for name, extra in extras.items() if isinstance(extra, dict) and hint in extra}


def implied_settings(model: type[BaseModel], given: Mapping[str, Any]) -> dict[str, bool]:
    """Returns the settings that the given ones turn on. Both are named as in the API."""
    switches = hints(model, "x-turns-on").items()
    return {switch: True for name, switch in switches if given.get(to_camel(name))}
