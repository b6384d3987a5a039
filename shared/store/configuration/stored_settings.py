"""Settings as JSON in a row, which an older or a newer release may have written."""

from __future__ import annotations

import json
from typing import Any, TypeVar

from pydantic import ValidationError

from shared.keyring import Undecryptable
from shared.model.base import Model
from shared.model.problems import problems_of
from shared.model.secrecy import REVEAL

M = TypeVar("M", bound=Model)


def read_settings(model: type[M], stored: str) -> M:
    """Ignores fields that this release does not know. Raises ValidationError."""
    return model.model_validate_json(stored, extra="ignore")


def why_unreadable(error: ValidationError | Undecryptable, owner: str) -> str:
    """The message quotes no value, since that may be a secret."""
    if isinstance(error, Undecryptable):
        return (
            f"The {owner}'s stored settings cannot be decrypted. Restore its row from a backup, or delete the {owner}."
        )
    field, problem = problems_of(error)[0]
    return f"The {owner}'s stored settings cannot be read ({field}: {problem}). Upgrade Fanpost, or delete the {owner}."


def written_settings(settings: Model, stored: str | None) -> str:
    """Returns the JSON to store. It keeps the stored fields that this release does not know, for the one that does.

    Raises ValidationError if the JSON could not be read back.
    """
    fields = settings.model_dump(mode="json", exclude_defaults=True, context=REVEAL)
    written = json.dumps(_with_unknown(settings, fields, json.loads(stored or "{}")), ensure_ascii=False)
    read_settings(type(settings), written)
    return written


def _with_unknown(settings: Model, fields: dict[str, Any], stored: Any) -> dict[str, Any]:
    known = {field.alias or name: getattr(settings, name) for name, field in type(settings).model_fields.items()}
    for key, value in stored.items() if isinstance(stored, dict) else ():
        if key not in known:
            fields[key] = value
        elif isinstance(known[key], Model) and key in fields:
            _with_unknown(known[key], fields[key], value)
    return fields
