"""The settings that the models declare, as the CLI's flags and views need them."""

from __future__ import annotations

from fanpost.client.api import Record


def subscriber_schemas() -> dict[str, Record]:
    """Returns each setting's JSON Schema by its name in the API. It loads pydantic, so call it only in a command."""
    from shared.model.subscriber import SubscriberOptions

    document = SubscriberOptions.model_json_schema()
    schemas = {}
    for name, schema in document["properties"].items():
        if not schema.get("x-state"):
            inner = schema.get("anyOf", [schema])[0]  # The other choice of an optional setting is null.
            schemas[name] = document["$defs"].get(inner.get("$ref", "").rpartition("/")[2], inner) | schema
    return schemas
