"""`fanpost pipelines`"""

from __future__ import annotations

from functools import partial
from typing import Any, get_args

import click

from fanpost.client.api import Client, Record
from fanpost.client.lookup import find_job, find_pipeline, namesakes
from fanpost.client.schema import pipeline_schemas
from fanpost.client.sources import changed_secrets, kept_settings
from fanpost.commands.client_command import calls_api, confirm, page_options, show, together, yes_option
from fanpost.commands.filters import list_options
from fanpost.commands.options import action_option, header_option, minutes_option, set_option
from fanpost.commands.request_body import request_body
from fanpost.commands.setting_flags import PipelineCommand, list_items
from fanpost.commands.templates import given_actions, template_options
from fanpost.commands.values import given_body, given_secret, given_text
from fanpost.terminal import json_text, note, say
from fanpost.views import health as health_views
from fanpost.views import jobs as job_views
from fanpost.views import pipelines as views
from shared.enums import RejectionKind

_settings_options = together(
    click.option("--to", "urls", metavar="URL", multiple=True, help="A subscriber's URL, or `pull`. Repeatable."),
    click.option("--exchange", help="The exchange for each amqp:// URL in --to."),
    click.option("--routing-key", help="Their routing key. Without an exchange, it is the queue's name."),
    action_option,
    template_options,
    click.option("--provider", help="The provider that sends the webhooks, such as github."),
    click.option(
        "--secret",
        type=given_secret,
        metavar="SECRET",
        help="The provider's signing secret or public key: text, @FILE or -.",
    ),
    click.option(
        "--topics", metavar="ARN", multiple=True, callback=list_items, help="For sns. Replaces the list. Repeatable."
    ),
    click.option("--respond-status", type=int, help="Answer an accepted webhook with this 2xx status."),
    click.option(
        "--respond-body", type=given_text, metavar="TEXT", help="Answer with this text, @FILE or -. It may be empty."
    ),
    click.option(
        "--respond-content-type", metavar="TYPE", help="The type of that body. The default is JSON or plain text."
    ),
    set_option,
    yes_option,
)

_FIELD_OF_FLAG = {
    "provider": "source.provider",
    "secret": "source.secret",
    "topics": "source.topics",
    "respond_status": "respond.status",
    "respond_body": "respond.body",
    "respond_content_type": "respond.contentType",
}


def _body(stored: Record, given: Record) -> Record:
    flags = {"name": given["name"], "actions": given_actions(stored, given)} | _subscribers(given)
    flags |= {name: given.get(name) for name in pipeline_schemas()}
    inner = [(field, given[flag]) for flag, field in _FIELD_OF_FLAG.items() if given[flag] is not None]
    kept = kept_settings(stored.get("source") or {}, given["provider"])
    return request_body(stored | {"source": kept}, flags, (*inner, *given["settings"]))


def _subscribers(given: Record) -> Record:
    """Uses the short form wherever that can say it, since the server's errors then name the URL's place."""
    from shared.model.urls import PULL, is_broker_url

    urls = [url.strip() for url in given["urls"]]
    typed = {"exchange": given["exchange"], "routingKey": given["routing_key"]}
    if (queue := {name: value for name, value in typed.items() if value is not None}) and not any(
        map(is_broker_url, urls)
    ):
        raise click.UsageError("--exchange and --routing-key go with --to amqp://…")
    if not urls or not (queue or PULL in urls):
        return {"subscriberUrls": urls or None}
    entries: list[Record] = [
        {"pull": True} if url == PULL else {"url": url} | (queue if is_broker_url(url) else {})
        for url in dict.fromkeys(urls)
    ]
    return {"subscribers": entries}


def _confirm_name(client: Client, name: object, yes: bool) -> None:
    if yes or not isinstance(name, str):
        return
    if taken := namesakes(client, name):
        confirm(f"The pipeline {taken[0]['id']} is already named {name!r}. Use that name again", yes)


def _backlog_ended_by(client: Client, stored: Record, body: Record) -> int:
    """Counts the open deliveries of the subscribers that this change would delete or disable."""
    path = f"/pipelines/{stored['id']}"
    planned = client.call("PATCH", path, body | {"dryRun": True}, stored["etag"]).data
    kept = {each["id"] for each in planned["subscribers"] if not each["disabled"]}
    return sum(each["backlog"] for each in client.everything(f"{path}/subscribers") if each["id"] not in kept)


@click.group()
def pipelines() -> None:
    """Create, inspect and change pipelines.

    PIPELINE is a name or an id.
    """


@pipelines.command("list")
@list_options("name")
@calls_api("viewer")
def list_pipelines(client: Client, as_json: bool, **page: Any) -> None:
    """List pipelines.

    A pipeline is active or failing. Any other --status finds the pipelines that have such a subscriber.
    """
    view = partial(views.pipelines, is_narrowed=bool(page["q"] or page["status"]))
    show(client.get("/pipelines", **page), view, as_json)


@pipelines.command("show")
@click.argument("pipeline")
@minutes_option
@calls_api("viewer")
def show_pipeline(client: Client, pipeline: str, minutes: int, as_json: bool) -> None:
    """Show a pipeline's health, settings, traffic and subscribers."""
    stored = find_pipeline(client, pipeline)
    path = f"/pipelines/{stored['id']}"
    if as_json:
        json_text(client.get(path).text)
        return
    activity = client.get(f"{path}/activity", minutes=minutes).data
    latest = [
        each for kind in ("refusal", "handshake") for each in client.get(f"{path}/rejections", kind=kind, limit=1).data
    ]
    views.pipeline_settings(stored)
    health_views.pipeline_activity(stored, activity, {each["kind"]: each for each in latest}, minutes)
    if "subscribers" in stored:
        views.pipeline_subscribers(stored["subscribers"])
    else:
        views.pipeline_subscribers(first := client.get(f"{path}/subscribers", sort="status").data)
        note(f"These are the first {len(first)}. `fanpost subscribers list {stored['id']}` pages through all.")


@pipelines.command(cls=PipelineCommand)
@click.argument("name")
@_settings_options
@calls_api("admin", all_pipelines=True)
def create(client: Client, yes: bool, as_json: bool, **given: Any) -> None:
    """Create a pipeline."""
    body = _body({}, given)
    _confirm_name(client, body["name"], yes)
    show(client.call("POST", "/pipelines", body), views.pipeline, as_json)


@pipelines.command(cls=PipelineCommand)
@click.argument("pipeline")
@click.option("--name", help="A new name.")
@click.option(
    "--add-secret",
    "added",
    type=given_secret,
    metavar="SECRET",
    multiple=True,
    help="Accept this provider secret as well: text, @FILE or -.",
)
@click.option(
    "--remove-secret",
    "removed",
    type=int,
    metavar="N",
    multiple=True,
    help="Stop accepting this secret, as `show` numbers them.",
)
@_settings_options
@calls_api("admin")
def update(
    client: Client,
    pipeline: str,
    added: tuple[str, ...],
    removed: tuple[int, ...],
    yes: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Change a pipeline.

    --to replaces all its lasting subscribers, --action all its actions, and --secret all its source secrets. It asks
    before it cancels a backlog.
    --set FIELD=null removes a setting, as in --set bodyRetentionDays=null or --set respond=null.
    """
    stored = find_pipeline(client, pipeline)
    if added or removed:
        if given["secret"] is not None:
            raise click.UsageError("--secret replaces all secrets: leave out --add-secret and --remove-secret.")
        given["secret"] = changed_secrets(stored, added, removed)
    body = _body(stored, given)
    if body.get("name") != stored["name"]:
        _confirm_name(client, body.get("name"), yes)
    if (
        not yes
        and body.keys() & {"subscribers", "subscriberUrls"}
        and (backlog := _backlog_ended_by(client, stored, body))
    ):
        confirm(f"Replace the subscribers of {stored['name']} and cancel {health_views.open_work(backlog)}", yes)
    show(client.call("PATCH", f"/pipelines/{stored['id']}", body, stored["etag"]), views.pipeline, as_json)


@pipelines.command()
@click.argument("pipeline")
@yes_option
@calls_api("admin")
def delete(client: Client, pipeline: str, yes: bool, as_json: bool) -> None:
    """Delete a pipeline and cancel its open deliveries."""
    stored = find_pipeline(client, pipeline)
    activity = client.get(f"/pipelines/{stored['id']}/activity", minutes=1).data
    cancelled = health_views.open_work(activity["backlog"], activity["pendingJobs"])
    confirm(f"Delete {stored['name']} and cancel {cancelled}", yes)
    response = client.call("DELETE", f"/pipelines/{stored['id']}", etag=stored["etag"])
    show(response, lambda _: say(f"Deleted {stored['name']}."), as_json)
    if activity["backlog"] or activity["pendingJobs"]:
        note(f"That cancels {cancelled}.")


@pipelines.command("rotate-token")
@click.argument("pipeline")
@yes_option
@calls_api("admin")
def rotate_token(client: Client, pipeline: str, yes: bool, as_json: bool) -> None:
    """Replace a pipeline's source URL, and print the new one."""
    stored = find_pipeline(client, pipeline)
    confirm(f"Replace the source URL of {stored['name']}, which stops the old one at once", yes)
    response = client.call("POST", f"/pipelines/{stored['id']}/token/rotate")
    show(response, lambda _: say(response.data["sourceUrl"]), as_json)


@pipelines.command("test")
@click.argument("pipeline")
@click.argument("body", type=given_body, required=False)
@click.option("--job", help="Use this job's payload instead of BODY.")
@action_option
@template_options
@header_option
@calls_api("operator")
def try_pipeline(
    client: Client, pipeline: str, body: bytes | None, job: str | None, as_json: bool, **given: Any
) -> None:
    """Try the actions on a payload. Nothing is stored or sent.

    BODY is JSON, @FILE, or - for standard input. Exits with 1 if an action fails, also a subscriber's own.
    """
    from fanpost.client.dry_runs import dry_run_request, exit_if_failed

    if (body is None) == (job is None):
        raise click.UsageError("Give either BODY or --job.")
    id_ = (stored := find_pipeline(client, pipeline))["id"]
    fields: Record = {"actions": given_actions(stored, given), "headers": dict(given["headers"])}
    fields |= {} if job is None else {"jobId": find_job(client, job, id_).data["id"]}
    response = client.call("POST", f"/pipelines/{id_}/test", dry_run_request(body, fields))
    show(response, partial(job_views.dry_run, stored), as_json)
    exit_if_failed(response)


@pipelines.command()
@click.argument("pipeline")
@click.option("--kind", type=click.Choice(get_args(RejectionKind)), help="Only these. A probe is a plain GET or HEAD.")
@page_options
@calls_api("viewer")
def rejections(client: Client, pipeline: str, as_json: bool, **page: Any) -> None:
    """List the requests that made no job: those that were refused, and the handshakes that were answered."""
    id_ = find_pipeline(client, pipeline)["id"]
    show(client.get(f"/pipelines/{id_}/rejections", **page), partial(views.rejections, kind=page["kind"]), as_json)
