"""Describes fields from their JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from scripts.reference.markdown import escaped, listed, table

Json = dict[str, Any]

_MOST_CHOICES = 8
_LINKS = {
    "Action": "[action](actions.md)",
    "Attempt": "[attempt](jobs.md#an-attempt)",
    "Delivery": "[delivery](jobs.md#a-delivery)",
    "NewPipeline": "[pipeline](pipelines.md#pipeline)",
    "NewSubscriber": "[subscriber](pipelines.md#subscriber)",
    "OAuth2": "[auth](pipelines.md#auth)",
    "Respond": "[respond](pipelines.md#respond)",
    "Retry": "[retry](pipelines.md#retry)",
    "SignAs": "[signAs](pipelines.md#signas)",
    "Source": "[source](pipelines.md#source)",
    "Tls": "[tls](pipelines.md#tls)",
}
"""The models that have a section of their own."""


def field_table(fields: Mapping[str, Json], required: Collection[str] = (), head: str = "Field") -> str:
    rows = [
        (f"`{name}`", kind(field), "required" if name in required else default(field), meaning(field))
        for name, field in fields.items()
    ]
    return table((head, "Type", "Default", "Meaning"), rows)


def meaning(field: Json) -> str:
    return escaped(field.get("description", ""))


def default(field: Json) -> str:
    value = field.get("x-fallback", field.get("default"))
    if value in (None, "", "***", [], {}, ()):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def kind(field: Json) -> str:
    """Names the type, with its bounds. Null is left out, since any optional field may be null."""
    if "anyOf" in field:
        return ", or ".join(dict.fromkeys(kind(each) for each in field["anyOf"] if each.get("type") != "null"))
    if "$ref" in field:
        return _LINKS.get(field["$ref"].rpartition("/")[2], "object")
    if 0 < len(choices := [field["const"]] if "const" in field else field.get("enum", [])) <= _MOST_CHOICES:
        return listed(choices)
    return ", ".join(filter(None, (_type(field), _bounds(field))))


def _type(field: Json) -> str:
    if field.get("type") == "array":
        item = kind(field["items"]).partition(", up to")[0]
        return "list of " + re.sub(r"\w+", r"\g<0>s", item, count=1).replace("deliverys", "deliveries")
    if field.get("format") == "date-time":
        return "time"
    return str(field.get("type", "any JSON"))


def _bounds(field: Json) -> str:
    for keyword, unit in (("maxLength", "characters"), ("maxItems", "items"), ("maxProperties", "entries")):
        if keyword in field:
            return f"up to {field[keyword]:,} {unit}"
    if "minimum" in field and "maximum" in field:
        return f"{field['minimum']:,.10g} to {field['maximum']:,.10g}"
    words = {"minimum": "at least", "exclusiveMinimum": "over", "maximum": "up to"}
    return " and ".join(f"{word} {field[keyword]:,.10g}" for keyword, word in words.items() if keyword in field)
