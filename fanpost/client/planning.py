"""What applying a file would change. The server judges that, because only it can compare secrets."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from fanpost.client.api import Answer, Client, Record, Refused
from fanpost.client.declarations import Declaration
from fanpost.client.exporting import pipeline_settings, subscriber_settings
from fanpost.client.terminal import progress
from fanpost.client.yaml_reading import Mistake
from shared.body.values import dump
from shared.model.problems import field_name
from shared.model.urls import request_url

Redact = Callable[[str], str]


@dataclass(frozen=True)
class Step:
    declaration: Declaration
    pipeline_id: str | None
    action: Literal["create", "update", "unchanged"]
    changes: list[str]


def plan(client: Client, declarations: list[Declaration]) -> list[Step]:
    """Has the server try every pipeline, and raises an ExceptionGroup of all that it refuses."""
    steps: list[Step] = []
    mistakes: list[Mistake] = []
    existing: defaultdict[str, list[Record]] = defaultdict(list)
    with progress("Reading the pipelines") as relabel:
        for pipeline in client.everything("/pipelines"):
            existing[_look(pipeline["name"])].append(pipeline)
        for number, each in enumerate(declarations, 1):
            relabel(f"Checking pipeline {number} of {len(declarations)}")
            alike = existing[_look(each.name)]
            namesakes = [pipeline for pipeline in alike if pipeline["name"] == each.name]
            if alike and not namesakes:
                mistakes.append(each.mistake("name", f"only looks like the existing {alike[0]['name']!a}; write it so"))
                continue
            if len(namesakes) > 1:
                ids = ", ".join(pipeline["id"] for pipeline in namesakes)
                mistakes.append(each.mistake("name", f"fits several pipelines; rename all but one of {ids}"))
                continue
            try:
                steps.append(_step(client, each, namesakes[0] if namesakes else None))
            except Refused as refusal:
                if not refusal.details:
                    raise
                mistakes += [each.mistake(detail["field"], detail["message"]) for detail in refusal.details]
    if mistakes:
        raise ExceptionGroup("refused", mistakes)
    return steps


def _look(name: str) -> str:
    """A pasted no-break space or a decomposed accent would otherwise create a twin that nobody can tell apart."""
    return unicodedata.normalize("NFKC", name)


def save(client: Client, declaration: Declaration, pipeline_id: str | None, *, dry_run: bool = False) -> Answer:
    method, path = ("PATCH", f"/pipelines/{pipeline_id}") if pipeline_id else ("POST", "/pipelines")
    return client.call(method, path, declaration.request() | {"dryRun": dry_run})


def _step(client: Client, declaration: Declaration, old: Record | None) -> Step:
    pipeline_id = old["id"] if old else None
    answer = save(client, declaration, pipeline_id, dry_run=True)
    if old and not answer.fields["changed"]:
        return Step(declaration, pipeline_id, "unchanged", [])
    changes = list(_pipeline_changes(old, answer.data, declaration.redacted))
    if old:
        return Step(declaration, pipeline_id, "update", changes or ["~ a secret, password or header value"])
    return Step(declaration, None, "create", changes)


def _pipeline_changes(old: Record | None, new: Record, redact: Redact) -> Iterator[str]:
    yield from _changes(pipeline_settings(old) if old else {"name": new["name"]}, pipeline_settings(new), redact)
    before = {each["id"]: each for each in old["subscribers"]} if old else {}
    for each in new["subscribers"]:
        kept = before.pop(each["id"], None)
        inner = list(
            _changes(subscriber_settings(kept) if kept else {"url": each["url"]}, subscriber_settings(each), redact)
        )
        if inner or not kept:
            yield f"{'~' if kept else '+'} subscriber {redact(each['url'])}"
            yield from (f"    {line}" for line in inner)
    for each in before.values():
        # The rest of its URL may have come from a variable that has changed since.
        yield f"- subscriber {each['id']} at {request_url(each['url']).origin()}, with its open deliveries"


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
            # What a variable replaces was probably that variable's earlier value.
            yield f"~ {name}: {was} -> {shown}" if shown == dump(value) else f"~ {name}: {shown}"


def _leaves(value: Any, place: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if value and isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*place, key))
    else:
        yield place, value
