"""`fanpost retry`, `cancel`, `replay` and `backfill`"""

from __future__ import annotations

from typing import Any

import click

from fanpost.client.api import Client, Record
from fanpost.client.lookup import find_job, find_pipeline, find_subscriber, find_subscriber_in, pipeline_id
from fanpost.commands.bulk_command import BulkCall, bulk_command
from fanpost.commands.filters import job_filter_options, period_options, pipeline_option, subscriber_option
from shared.enums import ENDED_JOB_STATUSES, Verb

_ignore_when_option = click.option(
    "--ignore-when", "ignoreWhen", is_flag=True, help="Send also where a subscriber's condition excludes the job."
)


def _given(options: Record) -> Record:
    return {name: value for name, value in options.items() if value not in (None, False)}


def _on_job(client: Client, job: str, pipeline: str | None, subscriber: str | None) -> tuple[str, Record]:
    """Returns the job's path, and the field that narrows a call to the subscriber."""
    found = find_job(client, job, pipeline_id(client, pipeline)).data
    id_ = None if subscriber is None else find_subscriber(client, subscriber, found["pipelineId"])["id"]
    return f"/jobs/{found['id']}", _given({"subscriberId": id_})


def _for_waiting(verb: Verb, summary: str) -> click.Command:
    details = "Give JOB, which is a job id or the provider's delivery id, or --subscriber for its backlog, or both."

    @click.command(verb, help=f"{summary}\n\n{details}")
    @click.argument("job", required=False)
    @subscriber_option
    @pipeline_option
    @period_options
    @bulk_command("operator")
    def command(call: BulkCall, job: str | None, subscriber: str | None, pipeline: str | None, **period: Any) -> None:
        if job is not None and not _given(period):
            call.run(verb, *_on_job(call.client, job, pipeline, subscriber))
        elif job is None and subscriber is not None:
            call.run(
                verb, f"/subscribers/{find_subscriber_in(call.client, subscriber, pipeline)['id']}", _given(period)
            )
        else:
            raise click.UsageError("Give JOB; or --subscriber, perhaps with --since or --until.")

    return command


retry = _for_waiting("retry", "Try waiting deliveries now.")
cancel = _for_waiting("cancel", "Call off waiting deliveries.")


@click.command()
@click.argument("job", required=False)
@job_filter_options(ENDED_JOB_STATUSES)
@click.option(
    "--all", "everything", is_flag=True, help="Send JOB to every subscriber. Without JOB, take jobs of any status."
)
@click.option("--reprocess", is_flag=True, help="Run the pipeline's present actions on each stored payload.")
@_ignore_when_option
@bulk_command("operator")
def replay(
    call: BulkCall, job: str | None, pipeline: str | None, subscriber: str | None, everything: bool, **options: Any
) -> None:
    """Send again what has ended, of one job or of a pipeline.

    JOB is a job id, or the provider's delivery id. Without it, the filters of `jobs list` choose among the jobs of
    --pipeline or --subscriber. If they name no status, text, event type or delivery id, it sends what failed.
    """
    body = _given(options)
    only_failures = not (everything or body.keys() & {"status", "deliveryStatus", "q", "eventType", "deliveryId"})
    if job is not None:
        target, scope = _on_job(call.client, job, pipeline, subscriber)
        scope["all"] = everything
        only_failures &= subscriber is None
    elif subscriber is not None:
        found = find_subscriber_in(call.client, subscriber, pipeline)
        target, scope = f"/pipelines/{found['pipelineId']}", {"subscriberId": found["id"]}
    elif pipeline is not None:
        target, scope = f"/pipelines/{find_pipeline(call.client, pipeline)['id']}", {}
    else:
        raise click.UsageError("Give JOB, --pipeline or --subscriber.")
    if everything and job is None:
        body.setdefault("status", "any")
    widening = "--delivery-status cancelled, --status completed or --all" if job is None else "--subscriber or --all"
    hint = f"To send again what did not fail, add {widening}." if only_failures else None
    call.run("replay", target, body | scope, hint)


@click.command()
@click.argument("subscriber")
@pipeline_option
@period_options
@_ignore_when_option
@bulk_command("operator")
def backfill(call: BulkCall, subscriber: str, pipeline: str | None, **options: Any) -> None:
    """Send a subscriber the jobs that it never got.

    These are the jobs that it wants now, from before it was added, or that were skipped or cancelled.
    """
    call.run("backfill", f"/subscribers/{find_subscriber_in(call.client, subscriber, pipeline)['id']}", _given(options))
