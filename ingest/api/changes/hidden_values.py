"""Restores the stored secrets that a request sends back as `***`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from ingest.errors import invalid_field
from shared.model.base import Model
from shared.model.secrecy import NotStored, secret_fields


def restored(
    model: type[Model], sent: Mapping[str, Any], stored: Model | None, within: str, *, hint: str = ""
) -> dict[str, Any]:
    """Returns the fields that were sent, with what is stored in place of each hidden value."""
    fields = dict(sent)
    for name, secrecy in secret_fields(model).items():
        if name in fields:
            try:
                fields[name] = secrecy.restored(fields[name], getattr(stored, name, None))
            except NotStored as error:
                field = within + to_camel(name) + (f".{error.key}" if error.key else "")
                raise invalid_field(field, hint or str(error)) from None
    for name, part in sent.items():
        if isinstance(part, Model) and secret_fields(type(part)):
            inner = restored(
                type(part), dict(part), getattr(stored, name, None), f"{within}{to_camel(name)}.", hint=hint
            )
            fields[name] = part.model_copy(update=inner)
    return fields


def with_secrets_hidden(model: Model) -> dict[str, Any]:
    """Returns the model's fields as a client would send them back."""
    markers = secret_fields(type(model))
    fields = {name: markers[name].hidden(value) if name in markers else value for name, value in model}
    parts = {name: part for name, part in model if isinstance(part, Model) and secret_fields(type(part))}
    return fields | {name: part.model_copy(update=with_secrets_hidden(part)) for name, part in parts.items()}
