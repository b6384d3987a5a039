"""The settings that the models declare, as the CLI's flags and views need them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fanpost.client.api import Record

if TYPE_CHECKING:  # The models load pydantic, so each function imports its model only when it is called.
    from shared.model.base import Model


def subscriber_schemas() -> dict[str, Record]:
    from shared.model.subscriber import SubscriberOptions

    return _schemas(SubscriberOptions)


def pipeline_schemas() -> dict[str, Record]:
    from shared.model.pipeline import PipelineSettings

    return _schemas(PipelineSettings)


def _schemas(model: type[Model]) -> dict[str, Record]:
    """Returns each setting's JSON Schema by its name in the API."""
    document = model.model_json_schema()
    schemas = {}
    for name, schema in document["properties"].items():
        if not (schema.get("x-state") or schema.get("x-own-input")):
            inner = schema.get("anyOf", [schema])[0]  # The other choice of an optional setting is null.
            schemas[name] = document["$defs"].get(inner.get("$ref", "").rpartition("/")[2], inner) | schema
    return schemas
