"""`fanpost send`"""

from __future__ import annotations

import os
from base64 import b64encode
from functools import partial

import click

from fanpost.client.api import Client, Failure, Record, Refused, Response
from fanpost.client.job_poller import await_job
from fanpost.client.lookup import find_pipeline
from fanpost.commands.client_command import calls_api, show
from fanpost.commands.options import header_option
from fanpost.commands.values import given_body, given_secret, number
from fanpost.terminal import note, say
from fanpost.views import jobs as job_views
from shared.body.values import dump
from shared.enums import OPEN_JOB_STATUSES


@click.command()
@click.argument("pipeline")
@click.argument("body", type=given_body)
@header_option
@click.option("--sign", is_flag=True, help="Sign as the pipeline's provider does, with the newest stored secret.")
@click.option("--secret", type=given_secret, metavar="SECRET", help="Sign with this secret instead: text, @FILE or -.")
@click.option("--wait", is_flag=True, help="Show the job once it ends. Exit with 1 if it failed or was cancelled.")
@click.option("--timeout-seconds", type=number, default=60, show_default=True, help="How long --wait waits.")
@calls_api("admin")
def send(
    client: Client,
    pipeline: str,
    body: bytes,
    headers: tuple[tuple[str, str], ...],
    sign: bool,
    secret: str | None,
    wait: bool,
    timeout_seconds: float,
    as_json: bool,
) -> None:
    """Send a webhook to a pipeline, and print its job id.

    BODY is text, @FILE, or - for standard input. It is sent byte for byte, as JSON unless a header says otherwise.
    """
    stored = find_pipeline(client, pipeline)
    sent = {"content-type": "application/json"} | {name.lower(): value for name, value in headers}
    if sign or secret:
        sent |= _signature(client, stored, body, sent, secret)
    encoded = {name: os.fsencode(value) for name, value in sent.items()}
    receipt = client.request("POST", f"/webhooks/{stored['sourceToken']}", body, encoded)
    if receipt.status >= 300:
        raise client.failure_of(receipt)
    if receipt.job_id:  # The body is the pipeline's own or its provider's, and tells nothing of the job.
        receipt = Response(receipt.status, dump({"success": True, "jobId": receipt.job_id}).encode())
    if not (job_id := receipt.fields.get("jobId")):
        note(f"The pipeline answered {receipt.status} without a job id: see `fanpost pipelines rejections`.")
        if wait:
            raise Failure("There is no job to wait for.")
        return
    if receipt.fields.get("duplicate"):
        note("This repeats an earlier webhook, so only what had failed is sent again.")
    if not wait:
        show(receipt, lambda _: say(job_id), as_json)
        return
    show(job := await_job(client, job_id, timeout_seconds), partial(job_views.job, client), as_json)
    if (status := job.data["status"]) in OPEN_JOB_STATUSES:
        raise Failure(f"The job is still {status} after {timeout_seconds:g} s: see `fanpost jobs show {job_id}`.")
    if status in ("failed", "cancelled"):
        raise click.exceptions.Exit(1)


def _signature(client: Client, pipeline: Record, body: bytes, headers: dict[str, str], secret: str | None) -> Record:
    """The server signs, because it never reveals a source's secret."""
    if not pipeline["source"]:
        note(f"{pipeline['name']} checks no signatures, so this webhook has none.")
        return {}
    request = {"body": b64encode(body).decode(), "headers": headers, "secret": secret}
    try:
        return dict(client.call("POST", f"/pipelines/{pipeline['id']}/sign", request).data["headers"])
    except Refused as refusal:
        if refusal.details and refusal.details[0]["field"] == "secret":
            raise Failure(f"--secret {refusal.details[0]['message']}.") from None
        raise
