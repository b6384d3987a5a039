"""Bulk operations, laid out for people."""

from __future__ import annotations

from fanpost.client.api import Record, Response
from fanpost.terminal import counted, facts, local_time
from fanpost.views.lists import listing


def operations(response: Response) -> None:
    rows = [
        (
            each["id"],
            each["status"],
            each["verb"],
            local_time(each["createdAt"]),
            each["pipelineName"],
            how_far(each),
        )
        for each in response.data
    ]
    listing(response, ("ID", "STATUS", "VERB", "STARTED", "PIPELINE", "PROGRESS"), rows, "No operations match.")


def operation(response: Response) -> None:
    shown = response.data
    facts(
        {
            "Operation": shown["id"],
            "Verb": shown["verb"],
            "Status": shown["status"],
            "Progress": how_far(shown),
            "Pipeline": shown["pipelineName"] or shown["pipelineId"],
            "Subscriber": shown["subscriberId"],
            "Job": shown["jobId"],
            "Started": local_time(shown["createdAt"]),
            "Ended": local_time(shown["endedAt"]),
        }
    )


def noun_of(operation: Record) -> str:
    return "erasure" if operation["verb"] == "erase" else str(operation["verb"])


def how_far(shown: Record) -> str:
    done, total = shown["done"], shown["total"]
    jobs = counted(done, "job") if total is None else f"{done:,} of {counted(total, 'job')}"
    return f"{jobs}, {counted(shown['waiting'], 'delivery')} not tried yet" if shown["waiting"] else jobs
