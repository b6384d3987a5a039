"""What retry, cancel, replay, backfill and erase share: they count, ask, start an operation, and may follow it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from fanpost.client.api import Client, Record
from fanpost.commands import following
from fanpost.commands.client_command import Command, calls_api, confirm, show, together, yes_option
from fanpost.terminal import counted, note, progress, say
from fanpost.views.operations import how_far
from shared.enums import KeyRole, Verb

_PAST_TENSE = {
    "retry": "Retried",
    "cancel": "Cancelled",
    "replay": "Replayed",
    "backfill": "Backfilled",
    "erase": "Erased",
}

wait_option = click.option("--wait", is_flag=True, help="Follow it to its end. Exit with 1 if it is stopped or fails.")


@dataclass(frozen=True)
class BulkCall:
    client: Client
    dry_run: bool
    yes: bool
    wait: bool
    as_json: bool

    def run(self, verb: Verb, target: str, body: Record, if_nothing: str | None = None) -> None:
        """`target` is the path of the job, subscriber or pipeline. `if_nothing` is a hint for a count of 0."""
        path, is_one_job = f"{target}/{verb}", target.startswith("/jobs/")
        asks = not (self.yes or self.dry_run) and (verb == "cancel" or not is_one_job)
        if asks and not is_one_job and "until" not in body:
            body = body | {"until": self.client.now().isoformat()}  # The user confirms only the jobs counted.
        with progress("Counting"):
            response = self.client.call("POST", path, body | {"dryRun": True})
        # The reason comes before the question, because it may say that the count is only a bound.
        _note_reason(estimate := response.data)
        if not self.dry_run and not _is_nothing(estimate):
            confirm(f"{verb.capitalize()} {_jobs(estimate)}{' for good' if verb == 'erase' else ''}", not asks)
            response = following.start(self.client, path, body)
            if response.data["reason"] != estimate["reason"]:
                _note_reason(response.data)
        result = response.data
        operation = result["operationId"] and following.status_of(self.client, result["operationId"])
        show(response, lambda _: say(_outcome(verb, result, operation)), self.as_json)
        if _is_nothing(result) and if_nothing:
            note(if_nothing)
        if operation and self.wait:
            following.require_completed(ended := following.follow(self.client, operation["id"]).data)
            note(f"Completed: {how_far(ended)}.")
        elif operation and not is_one_job and following.is_under_way(operation):
            following.note_how_to_reach(operation["id"])


def bulk_command(role: KeyRole) -> Callable[[Command], Command]:
    """Passes a BulkCall as the first argument."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(client: Client, dry_run: bool, yes: bool, wait: bool, as_json: bool, **arguments: Any) -> None:
            command(BulkCall(client, dry_run, yes, wait, as_json), **arguments)

        return run

    dry_run_option = click.option("--dry-run", is_flag=True, help="Only count.")
    return together(dry_run_option, wait_option, yes_option, calls_api(role), decorate)


def _is_nothing(result: Record) -> bool:
    """An inexact count of 0 comes from a search that has not reached its first match."""
    return bool(result["isExact"]) and not result["count"]


def _jobs(result: Record) -> str:
    if result["isExact"]:
        return counted(result["count"], "job")
    return f"about {counted(result['count'], 'job')}" if result["count"] else "the jobs that the search finds"


def _note_reason(result: Record) -> None:
    if reason := result["reason"]:
        count = "" if result["isExact"] else f"Counted {counted(result['count'], 'job')}. "
        note(count + reason.replace("set ignoreWhen", "add --ignore-when"))


def _outcome(verb: Verb, result: Record, operation: Record | None) -> str:
    if _is_nothing(result):
        return f"Nothing to {verb}."
    if operation and operation["status"] == "running":
        return f"Started to {verb} {_jobs(result)}."
    return f"Would {verb} {_jobs(result)}." if result["dryRun"] else f"{_PAST_TENSE[verb]} {_jobs(result)}."
