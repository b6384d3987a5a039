"""Pipelines as the YAML that `fanpost apply` reads."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import yaml

from fanpost.client.api import Record
from fanpost.pipelines_file.yaml_reading import NUMBER
from fanpost.terminal import one_line
from fanpost.views.labels import is_temporary
from shared.model.base import Model
from shared.model.pipeline import PipelineSettings
from shared.model.secrecy import HIDDEN
from shared.model.setting import hints, implied_settings
from shared.model.subscriber import SubscriberOptions

_PREFACE = f"# '{HIDDEN}' keeps the secret that the server has. To set one, write ${{NAME}} for a variable.\n"


class _Dumper(yaml.SafeDumper):
    """Quotes each string that `yaml_reading` would otherwise read as another type."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        if _suits_a_block(value):
            return super().represent_scalar(tag, value, "|")
        # Unprintable text gets double quotes. In other styles U+0085 is not escaped, and is read back as a space.
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')

    def choose_scalar_style(self) -> str:
        # PyYAML would quote a text with a tab or with a space at a line's end, although a block keeps both.
        is_block = isinstance(self.event, yaml.ScalarEvent) and self.event.style == "|"
        return "|" if is_block and not self.simple_key_context else str(super().choose_scalar_style())


def _suits_a_block(text: str) -> bool:
    """libyaml takes a tab at the start of a block for indentation, and refuses it."""
    return "\n" in text and re.sub("[\n\t]", "", text).isprintable() and not text.startswith("\t")


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", NUMBER, list("-0123456789"))
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false|null)\Z"), list("tTfFnN"))


def exported(pipelines: list[Record], schema_url: str = "") -> str:
    """Leaves out what has unreadable settings. Written with defaults, it would lose its signature check or masks."""
    readable = [each | {"subscribers": _readable(each["subscribers"])} for each in _readable(pipelines)]
    document = _literal({"pipelines": [_as_written(each) for each in sorted(readable, key=lambda each: each["name"])]})
    comments = "".join(f"# {one_line(omission)}\n" for omission in omissions(pipelines))
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
    for_editors = f"# yaml-language-server: $schema={one_line(schema_url)}\n" if schema_url else ""
    return for_editors + _PREFACE + comments + text


def omissions(pipelines: list[Record]) -> Iterator[str]:
    """Yields a sentence for each pipeline and subscriber that `exported` leaves out."""
    for pipeline in pipelines:
        if error := pipeline["settingsError"]:
            yield f"The pipeline {pipeline['id']} is left out. {error}"
            continue
        for each in pipeline["subscribers"]:
            if error := each["settingsError"]:
                yield f"The subscriber {each['id']} is left out, so applying this file deletes it. {error}"


def _readable(records: list[Record]) -> list[Record]:
    return [each for each in records if not each["settingsError"]]


def _as_written(pipeline: Record) -> Record:
    """Leaves out temporary subscribers, which belong to whoever is pulling from them."""
    lasting = [each for each in pipeline["subscribers"] if not is_temporary(each)]
    return pipeline_settings(pipeline) | {"subscribers": _declared(lasting)}


def pipeline_settings(pipeline: Record) -> Record:
    return _without_defaults(PipelineSettings, pipeline)


def subscriber_settings(subscriber: Record) -> Record:
    named = {"name": subscriber["name"]} if subscriber["name"] else {}
    place = {"pull": True} if subscriber.get("pull") else {"url": subscriber["displayUrl"]}
    settings = named | place | _without_defaults(SubscriberOptions, subscriber)
    # A switch that another setting turns on is written even if it is off, or `apply` would turn it on.
    return settings | {switch: subscriber[switch] for switch in implied_settings(SubscriberOptions, subscriber)}


def _declared(subscribers: list[Record]) -> list[Record]:
    """An entry has an id only if neither its name nor its display URL tells it from the others."""
    uses = Counter(each["displayUrl"] for each in subscribers)
    return [
        ({"id": each["id"]} if not each["name"] and uses[each["displayUrl"]] > 1 else {})
        # States are not exported, or each later apply would pause or disable the subscriber again.
        | subscriber_settings(each | dict.fromkeys(hints(SubscriberOptions, "x-state"), False))
        for each in subscribers
    ]


def _without_defaults(model: type[Model], shown: Record) -> Record:
    return model.model_validate(shown, extra="ignore").model_dump(exclude_defaults=True)


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _literal(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_literal(each) for each in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
