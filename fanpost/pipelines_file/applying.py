"""Sends a file's pipelines to the server, and tells what that changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import click

from fanpost.client.api import Client, Failure, Record, Refused, ServerUnavailable
from fanpost.client.sources import VERIFY_TOKEN_ADVICE, new_verify_token
from fanpost.pipelines_file.declarations import Declaration, refused
from fanpost.pipelines_file.differences import pipeline_changes
from fanpost.pipelines_file.variables import Variables
from fanpost.terminal import counted, one_line, progress, say
from fanpost.views.health import open_work

_COLOURS = {"+": "green", "~": "yellow", "-": "red"}
_EXTRA_TIMEOUT_S_PER_PIPELINE = 0.01
_DONE = {"create": "created", "update": "updated", "delete": "deleted"}


class Outcome:
    """What the server has done with a file, or would do."""

    def __init__(self, declarations: Sequence[Declaration], answer: Record, *, is_saved: bool) -> None:
        self.etag: str = answer["etag"]
        self.is_saved = is_saved
        self.steps = [self._step(*pair) for pair in zip_longest(answer["pipelines"], declarations)]
        self.changing = [step for step in self.steps if step["action"] != "unchanged"]
        self.counts = Counter(step["action"] for step in self.steps)

    def _step(self, applied: Record, declaration: Declaration | None) -> Record:
        variables = declaration.variables if declaration else Variables({})
        token = self.is_saved and applied["after"] and new_verify_token(applied["after"])
        return {
            "name": variables.as_written("name", applied["name"]),
            "action": applied["action"],
            "changes": list(pipeline_changes(applied, variables)),
            "backlog": applied["backlog"],
            "pendingJobs": applied["pendingJobs"],
        } | ({"verifyToken": token} if token else {})

    @property
    def cancelled(self) -> str | None:
        counts = [sum(step[name] for step in self.changing) for name in ("backlog", "pendingJobs")]
        return open_work(*counts) if any(counts) else None

    @property
    def deletes_all(self) -> bool:
        return bool(self.counts["delete"]) and not (self.counts["update"] or self.counts["unchanged"])

    def show_changes(self) -> None:
        for step in self.changing:
            lines = [click.style(f"  {one_line(line)}", fg=_COLOURS[line.lstrip()[0]]) for line in step["changes"]]
            click.echo("\n".join([click.style(one_line(f"{step['action']} {step['name']}"), bold=True), *lines]))

    def show_summary(self) -> None:
        for step in self.changing:
            if token := step.get("verifyToken"):
                say(f"Verify token  {token}  (of {step['name']}; {VERIFY_TOKEN_ADVICE})")
        if not self.changing:
            say(f"Nothing to change: {counted(len(self.steps), 'pipeline')} as the file says.")
            return
        count = self.counts
        actions = [action for action in _DONE if action != "delete" or count[action]]
        parts = [f"{count[each]} {_DONE[each] if self.is_saved else f'to {each}'}" for each in actions]
        say(f"{'' if self.is_saved else 'Dry run: '}{', '.join(parts)}, {count['unchanged']} unchanged.")
        if self.cancelled:
            say(f"That {'cancelled' if self.is_saved else 'would cancel'} {self.cancelled}.")


def send(client: Client, declarations: Sequence[Declaration], options: Record, etag: str | None = None) -> Outcome:
    """Raises an ExceptionGroup of the mistakes that the server finds."""
    is_saved = not options.get("dryRun")
    body = {"pipelines": [each.written for each in declarations]} | options
    client = client.with_timeout(client.timeout_s + len(declarations) * _EXTRA_TIMEOUT_S_PER_PIPELINE)
    try:
        with progress(f"{'Applying' if is_saved else 'Checking'} {counted(len(declarations), 'pipeline')}"):
            answer = client.call("POST", "/pipelines/apply", body, etag).data
    except ServerUnavailable as failure:
        advice = " The file was applied whole or not at all: --check tells which." if is_saved else ""
        raise Failure(failure.message + advice) from None
    except Refused as refusal:
        if refusal.details:
            raise ExceptionGroup("refused", refused(declarations, refusal.details)) from None
        raise Failure(refusal.message.replace("Send cancelBacklog", "Pass --yes")) from None
    return Outcome(declarations, answer, is_saved=is_saved)
