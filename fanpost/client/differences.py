"""The lines that tell how a pipeline would change. They hold no secret, token or variable's value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from fanpost.client.api import Record
from fanpost.client.labels import label
from fanpost.client.yaml_export import pipeline_settings, subscriber_settings
from shared.body.values import dump
from shared.model.problems import field_name
from shared.model.urls import request_url

Redact = Callable[[str], str]


def pipeline_changes(old: Record | None, new: Record, redact: Redact) -> Iterator[str]:
    yield from _changes(pipeline_settings(old) if old else {"name": new["name"]}, pipeline_settings(new), redact)
    before = {each["id"]: each for each in old["subscribers"]} if old else {}
    for each in new["subscribers"]:
        kept = before.pop(each["id"], None)
        inner = list(_subscriber_changes(kept, each, redact))
        if inner or not kept:
            name = each["name"] and redact(each["name"])
            yield f"{'~' if kept else '+'} subscriber {label(name, _url(each, redact))}"
            yield from (f"    {line}" for line in inner)
    for each in before.values():
        # Only the origin is shown, because the rest of the URL may be an earlier value of a variable.
        origin = request_url(each["url"]).origin()
        yield f"- subscriber {label(each['name'], each['id'])} at {origin}, with its open deliveries"


def _subscriber_changes(old: Record | None, new: Record, redact: Redact) -> Iterator[str]:
    after = subscriber_settings(new)
    if not old:
        yield from _changes({name: after[name] for name in after.keys() & {"name", "url"}}, after, redact)
        return
    if old["url"] != new["url"]:
        if old["displayUrl"] == new["displayUrl"]:
            yield "~ url: a hidden part of it"
        else:
            was = f"{dump(old['displayUrl'])} -> " if _url(new, redact) == new["displayUrl"] else ""
            yield f"~ url: {was}{dump(_url(new, redact))}"
    yield from _changes(subscriber_settings(old) | {"url": after["url"]}, after, redact)


def _url(subscriber: Record, redact: Redact) -> str:
    """Returns the variable that holds the whole URL, or else the display URL."""
    whole = redact(subscriber["url"])
    return whole if re.fullmatch(r"\$\{\w+\}", whole) else redact(subscriber["displayUrl"])


def _changes(old: Record, new: Record, redact: Redact) -> Iterator[str]:
    before, after = dict(_leaves(old, ())), dict(_leaves(new, ()))
    for place in before | after:
        name = field_name(place)
        if place not in after:
            yield f"- {name}"
            continue
        value = after[place]
        shown = dump(redact(value)) if isinstance(value, str) else redact(dump(value))
        if place not in before:
            yield f"+ {name}: {shown}"
        elif (was := dump(before[place])) != dump(value):
            # The old value is not shown if the new one comes from a variable, since it was probably secret too.
            yield f"~ {name}: {was} -> {shown}" if shown == dump(value) else f"~ {name}: {shown}"


def _leaves(value: Any, place: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if value and isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*place, key))
    else:
        yield place, value
