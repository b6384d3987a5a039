"""`fanpost replay`"""

from __future__ import annotations

from typing import Any

import click

from fanpost.client.api import Client, Record, Response
from fanpost.client.lookup import find_job, find_pipeline, find_subscriber, pipeline_id
from fanpost.client.terminal import counted, note, progress, say
from fanpost.commands.client_command import calls_api, confirm, show, yes_option
from fanpost.commands.values import period_options, pipeline_option
from shared.enums import ENDED_JOB_STATUSES


@click.command()
@click.argument("job", required=False)
@pipeline_option
@period_options
@click.option("--status", type=click.Choice(ENDED_JOB_STATUSES), help="Which jobs.  [default: failed]")
@click.option("--subscriber", help="Send to this subscriber only, by name, id or URL.")
@click.option("--all", "everyone", is_flag=True, help="Send JOB to every subscriber, also those that have it.")
@click.option("--ignore-when", is_flag=True, help="Send also where a subscriber's condition excludes the job.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@yes_option
@calls_api
def replay(
    client: Client,
    job: str | None,
    pipeline: str | None,
    subscriber: str | None,
    everyone: bool,
    ignore_when: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **selection: Any,
) -> None:
    """Send again what failed, of one job or of a pipeline.

    JOB is a job id, or the provider's delivery id. Without it, the jobs of --pipeline are counted, and you are asked.
    """
    wanted: Record = {name: value for name, value in selection.items() if value}
    if job is not None and not wanted:
        found = find_job(client, job, pipeline_id(client, pipeline)).data
        path, within, wanted = f"/jobs/{found['id']}/replay", found["pipelineId"], {"all": everyone}
    elif job is None and pipeline is not None and not everyone:
        within = find_pipeline(client, pipeline)["id"]
        path = f"/pipelines/{within}/replay"
        wanted.setdefault("until", client.now().isoformat())  # The user confirms only the jobs counted.
    else:
        raise click.UsageError(
            "Give JOB, perhaps with --all; or --pipeline, perhaps with --since, --until or --status."
        )
    if subscriber is not None:
        wanted["subscriberId"] = find_subscriber(client, subscriber, within)["id"]
    if ignore_when:
        wanted["ignoreWhen"] = True

    with progress("Counting"):
        response = client.call("POST", path, wanted | {"dryRun": True})
    # The reason is shown before the question, because it may say that the count is only an upper bound.
    if reason := response.data["reason"]:
        note(reason.replace("set ignoreWhen", "add --ignore-when"))
    if not dry_run:
        if job is None and (count := response.data["count"]):
            confirm(f"Replay {counted(count, 'job')}", yes)
            note(f"Replaying {counted(count, 'job')}. `fanpost status` shows what is left to send.")
        if response.data["count"]:
            with progress("Replaying"):
                response = client.call("POST", path, wanted)
    show(response, _outcome, as_json)
    if not response.data["count"] and not (everyone or subscriber or selection["status"]):
        widening = "--status completed or --status cancelled" if job is None else "--all"
        note(f"To send again what did not fail, add {widening}.")


def _outcome(response: Response) -> None:
    count = response.data["count"]
    verb = "Would replay" if response.data["dryRun"] else "Replayed"
    say(f"{verb} {counted(count, 'job')}." if count else "Nothing to replay.")
