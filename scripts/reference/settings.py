"""Describes the environment variables."""

from __future__ import annotations

from scripts.reference.fields import field_table
from shared.settings import Settings


def settings() -> str:
    fields = Settings.model_json_schema()["properties"]
    return field_table({f"FANPOST_{name.upper()}": field for name, field in fields.items()}, head="Variable")
