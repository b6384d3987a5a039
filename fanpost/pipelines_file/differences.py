"""The lines that tell how a pipeline would change. They hold no secret, token or variable's value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fanpost.client.api import Record
from fanpost.pipelines_file.variables import Variables
from fanpost.pipelines_file.yaml_export import pipeline_settings, subscriber_settings
from fanpost.views.health import open_work
from fanpost.views.labels import label, queue
from shared.body.values import dump
from shared.certificates import described_tls
from shared.model.problems import field_name
from shared.model.secrecy import HIDDEN
from shared.model.urls import request_url


def pipeline_changes(applied: Record, variables: Variables) -> Iterator[str]:
    """Takes one of the pipelines that `POST /pipelines/apply` answers."""
    if new := applied["after"]:
        old = pipeline_settings(applied["before"]) if applied["before"] else {"name": new["name"]}
        yield from _changes(old, pipeline_settings(new), variables, "")
        yield from _changed_secrets(applied)
    for each in applied["subscribers"]:
        yield from _subscriber_lines(each, variables)


def _changed_secrets(applied: Record) -> Iterator[str]:
    for field in applied["changedSecrets"]:
        yield f"~ {field}: {'a hidden part of it' if field.lower().endswith('url') else 'a new secret'}"


def _subscriber_lines(applied: Record, variables: Variables) -> Iterator[str]:
    old, new = applied["before"], applied["after"]
    cancelled = f", which cancels {open_work(applied['backlog'])}" if applied["backlog"] else ""
    if not new:
        # Only the origin is shown, because the rest of the URL may be an earlier value of a variable.
        place = f" at {request_url(old['url']).origin()}" if old["url"] else ""
        yield f"- subscriber {label(old['name'], applied['id'])}{place}{cancelled}"
        return
    within = f"{applied['field']}."
    url = variables.subscriber_url(applied["field"], new["displayUrl"])
    named = {
        name: new[name] and variables.as_written(within + name, new[name])
        for name in ("name", "exchange", "routingKey")
    }
    yield f"{'~' if old else '+'} subscriber {label(named['name'], f'{url} {queue(named)}'.rstrip())}{cancelled}"
    after = _compared(new)
    in_label = after.keys() & {"name", "pull", "exchange", "routingKey"}
    before = _compared(old) if old else {name: after[name] for name in in_label}
    lines = [
        *_url_change(old, new, url, variables),
        *_changes(before, after, variables, within),
        *_changed_secrets(applied),
    ]
    yield from (f"    {line}" for line in lines)


def _url_change(old: Record | None, new: Record, shown: str, variables: Variables) -> Iterator[str]:
    if not old or old["displayUrl"] == new["displayUrl"]:
        return
    if old["url"] and new["url"]:
        was = f"{_former(old['displayUrl'], variables)} -> " if shown == new["displayUrl"] else ""
        yield f"~ url: {was}{dump(shown)}"
    else:
        yield f"+ url: {dump(shown)}" if new["url"] else "- url"


def _compared(subscriber: Record) -> Record:
    """Returns the settings other than the URL, which has lines of its own."""
    settings = {name: value for name, value in subscriber_settings(subscriber).items() if name != "url"}
    return settings | {"tls": described_tls(settings["tls"])} if "tls" in settings else settings


def _changes(old: Record, new: Record, variables: Variables, within: str) -> Iterator[str]:
    before, after = dict(_leaves(old, ())), dict(_leaves(new, ()))
    for place in before | after:
        name = field_name(place)
        if place not in after:
            yield f"- {name}"
        elif place not in before:
            yield f"+ {name}: {_shown(after[place], variables, within + name)}"
        elif dump(before[place]) != dump(after[place]):
            # The old value is not shown if the new one comes from a variable, since it was probably secret too.
            was, shown = _former(before[place], variables), _shown(after[place], variables, within + name)
            yield f"~ {name}: {was} -> {shown}" if shown == dump(after[place]) else f"~ {name}: {shown}"


def _former(value: Any, variables: Variables) -> str:
    """An old value may be that of a variable which has moved, as when an action is put before its own."""
    return dump(variables.redacted(value)) if isinstance(value, str) else variables.redacted(dump(value))


def _shown(value: Any, variables: Variables, field: str) -> str:
    if field not in variables.by_field:  # The file may have the short form.
        field = field.replace("actions[0].config", "actionConfig", 1)
    if not isinstance(value, str):
        return variables.as_written(field, dump(value))
    # The text beside a variable may be secret too, so a value that the server hides is not shown as written.
    return dump(variables.redacted(value, field) if HIDDEN in value else variables.as_written(field, value))


def _leaves(value: Any, place: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """An empty object or list is a leaf, unless it is the top, which has no name to print."""
    if (value or not place) and isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*place, key))
    else:
        yield place, value
