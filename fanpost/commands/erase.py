"""`fanpost erase`"""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from fanpost.client.lookup import find_job, find_pipeline, id_even_if_deleted
from fanpost.commands.bulk_command import BulkCall, bulk_command
from fanpost.commands.client_command import confirm, show
from fanpost.commands.filters import JOB_STATUSES, job_filter_options, job_filters
from fanpost.commands.values import not_empty
from fanpost.terminal import json_text, note, say
from shared.body.values import dump


@click.command()
@click.argument("job", type=not_empty, required=False)
@job_filter_options(JOB_STATUSES)
@bulk_command("admin")
def erase(call: BulkCall, job: str | None, pipeline: str | None, **options: Any) -> None:
    """Erase jobs with all that they hold. This cannot be undone.

    Give JOB, which is a job id or the provider's delivery id. Or give --pipeline, to erase the jobs that `jobs list`
    shows with the same filters. Without a filter, that is ALL of the pipeline's jobs. Open deliveries are called off.
    """
    is_narrowed = any(value is not None for value in options.values())
    if job is not None and pipeline is None and not is_narrowed:
        _erase_job(call, job)
        return
    # If JOB could go with --pipeline, `erase $JOB --pipeline orders` would erase every job once JOB is unset.
    if job is not None or pipeline is None:
        raise click.UsageError("Give JOB alone, or --pipeline with filters such as --delivery-id.")
    id_ = id_even_if_deleted(pipeline, partial(find_pipeline, call.client))
    filters = job_filters(call.client, id_, **options)
    if not is_narrowed:
        note(f"No filter is given, so this is an erasure of ALL jobs of {pipeline}.")
    call.run("erase", f"/pipelines/{id_}", filters)


def _erase_job(call: BulkCall, name: str) -> None:
    job = find_job(call.client, name).data
    if not call.dry_run:
        confirm(f"Erase the job {job['id']} of {job['pipelineName']} for good", call.yes)
        show(call.client.call("DELETE", f"/jobs/{job['id']}"), lambda _: say("Erased 1 job."), call.as_json)
    elif call.as_json:
        json_text(dump({"success": True, "data": {"id": job["id"], "count": 1, "dryRun": True}}))
    else:
        say("Would erase 1 job.")
