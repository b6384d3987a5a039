"""The settings that the models declare, as the CLI's flags and views need them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fanpost.client.api import Record

if TYPE_CHECKING:  # It loads pydantic, so these functions import their models when a command calls them.
    from shared.model.base import Model


def subscriber_schemas() -> dict[str, Record]:
    from shared.model.subscriber import SubscriberOptions

    return _schemas(SubscriberOptions)


def pipeline_schemas() -> dict[str, Record]:
    """Leaves out the name, the source and the actions, which commands take and show in ways of their own."""
    from shared.model.pipeline import PipelineSettings

    return {
        name: each for name, each in _schemas(PipelineSettings).items() if name not in ("name", "source", "actions")
    }


def _schemas(model: type[Model]) -> dict[str, Record]:
    """Returns each setting's JSON Schema by its name in the API."""
    document = model.model_json_schema()
    schemas = {}
    for name, schema in document["properties"].items():
        if not schema.get("x-state"):
            inner = schema.get("anyOf", [schema])[0]  # The other choice of an optional setting is null.
            schemas[name] = document["$defs"].get(inner.get("$ref", "").rpartition("/")[2], inner) | schema
    return schemas
