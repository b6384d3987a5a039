"""The audit log, laid out for people."""

from __future__ import annotations

import click

from fanpost.client.api import Record, Response
from fanpost.terminal import local_time, note, one_line, say
from fanpost.views.lists import note_next_page
from shared.body.values import dump


def entries(response: Response) -> None:
    for each in response.data:
        click.secho(one_line(_summary(each)), bold=True)
        for path, change in (each["changes"] | each["certificates"]).items():
            say(f"  {_change(path, change['from'], change['to'])}")
        if details := [f"{name} {dump(value)}" for name, value in each["details"].items() if value is not None]:
            say(f"  {', '.join(details)}")
    if not response.data:
        note("No entries match.")
    note_next_page(response)


def _summary(entry: Record) -> str:
    pipeline = entry["pipelineId"] != entry["target"] and (entry["pipelineName"] or entry["pipelineId"])
    parts = (
        local_time(entry["at"]),
        entry["action"],
        entry["target"],
        entry["targetName"],
        pipeline and f"in {pipeline}",
        f"by {entry['keyName']}",
        entry["remoteAddress"] and f"from {entry['remoteAddress']}",
    )
    return "  ".join(filter(None, parts))


def _change(path: str, old: object, new: object) -> str:
    """Uses the signs of `fanpost apply`. The log has the same text on both sides of a changed secret or URL path."""
    if old is None:
        return f"+ {path}: {dump(new)}"
    if new is None:
        return f"- {path}: {dump(old)}"
    if dump(old) == dump(new):
        return f"~ {path}: {dump(new)} (the change is hidden)"
    return f"~ {path}: {dump(old)} -> {dump(new)}"
