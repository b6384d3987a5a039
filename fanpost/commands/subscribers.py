"""`fanpost subscribers`"""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial, wraps
from typing import Any

import click

from fanpost.checks.certificates import expiry_warnings
from fanpost.client.api import Client, Record
from fanpost.client.lookup import find_pipeline, find_subscriber_in, has_url, subscribers_like
from fanpost.client.schema import subscriber_schemas
from fanpost.commands.client_command import Command, calls_api, confirm, show, together, yes_option
from fanpost.commands.credential_flags import credential_options, given_credentials
from fanpost.commands.filters import list_options, pipeline_option
from fanpost.commands.options import action_option, header_option, set_option
from fanpost.commands.request_body import request_body
from fanpost.commands.setting_flags import SubscriberCommand
from fanpost.commands.templates import given_actions, template_options
from fanpost.terminal import facts, note, say
from fanpost.views import health as health_views
from fanpost.views import subscribers as views
from fanpost.views.labels import queue, subscriber_label
from shared.body.values import dump
from shared.enums import KeyRole

_RECENT_DELIVERIES = 10
_settings_options = together(header_option, action_option, template_options, credential_options, set_option, yes_option)


def _body(stored: Record, given: Record) -> Record:
    flags = {name: given[name] for name in ("url", *subscriber_schemas()) if name in given and name != "headers"} | {
        "actions": given_actions(stored, given)
    }
    headers = [(f"headers.{name}", value) for name, value in given["headers"]]
    settings = [(name, _as_declared(name, value)) for name, value in given["settings"]]
    return request_body(stored, flags, (*headers, *given_credentials(given), *settings))


def _as_declared(name: str, value: Any) -> Any:
    """A number for a text field is its text, and null for a field that cannot be null is its default."""
    schema = subscriber_schemas().get(name, {})
    if value is None:
        return [] if name == "actions" else schema.get("default")
    is_text = name.startswith(("headers.", "auth.", "signAs.")) or schema.get("type") == "string"
    return dump(value) if is_text and isinstance(value, int | float) else value


def _path(subscriber: Record) -> str:
    return f"/subscribers/{subscriber['id']}"


def _on_subscriber(role: KeyRole) -> Callable[[Command], Command]:
    """Passes a client, and the subscriber that the command line names, as the first two arguments."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(client: Client, subscriber: str, pipeline: str | None, **arguments: Any) -> None:
            command(client, find_subscriber_in(client, subscriber, pipeline), **arguments)

        return run

    return together(click.argument("subscriber"), pipeline_option, calls_api(role), decorate)


def _confirm_url(client: Client, pipeline_id: str, wanted: Record, yes: bool) -> None:
    if yes or not isinstance(url := wanted.get("url"), str):
        return
    alike = [each for each in subscribers_like(client, url, pipeline_id) if each["id"] != wanted.get("id")]
    if twins := [each for each in alike if each["url"] and has_url(each, url) and queue(each) == queue(wanted)]:
        confirm(f"The pipeline already sends to {subscriber_label(twins[0])}. Send each webhook there twice", yes)


@click.group()
def subscribers() -> None:
    """Add, inspect, pause and change subscribers.

    SUBSCRIBER is a name, an id, a URL or a display URL. If it fits several, add --pipeline or give the id.
    """


@subscribers.command("list")
@click.argument("pipeline", required=False)
@list_options("name, display URL or pipeline's name")
@calls_api("viewer")
def list_subscribers(client: Client, pipeline: str | None, as_json: bool, **page: Any) -> None:
    """List the subscribers of one pipeline, or of all."""
    within = "" if pipeline is None else f"/pipelines/{find_pipeline(client, pipeline)['id']}"
    view = partial(views.subscribers, is_narrowed=bool(page["q"] or page["status"]))
    show(client.get(f"{within}/subscribers", **page), view, as_json)


@subscribers.command("show")
@_on_subscriber("viewer")
def show_subscriber(client: Client, subscriber: Record, as_json: bool) -> None:
    """Show a subscriber's health, settings, backlog and recent deliveries."""
    show(response := client.get(_path(subscriber)), views.subscriber, as_json)
    if not as_json:
        for warning in expiry_warnings(response.data, datetime.now(UTC)):
            facts({"Warning": warning})
        activity = client.get(f"{_path(subscriber)}/activity").data
        recent = client.get("/jobs", subscriberId=subscriber["id"], limit=_RECENT_DELIVERIES).data
        health_views.subscriber_activity(client, response.data, activity, recent)


@subscribers.command(cls=SubscriberCommand)
@click.argument("pipeline")
@click.argument("url", required=False)
@_settings_options
@calls_api("admin")
def add(client: Client, pipeline: str, yes: bool, as_json: bool, **flags: Any) -> None:
    """Add a subscriber to a pipeline.

    URL is http://, https://, or amqp:// or amqps:// for a RabbitMQ. A subscriber with --pull has none.
    """
    if flags["url"] is None and not (flags["pull"] or flags["settings"]):
        raise click.UsageError("Give a URL, or --pull for a subscriber that fetches its deliveries.")
    stored, body = find_pipeline(client, pipeline), _body({}, flags)
    _confirm_url(client, stored["id"], body, yes)
    show(client.call("POST", f"/pipelines/{stored['id']}/subscribers", body), views.subscriber, as_json)


@subscribers.command(cls=SubscriberCommand)
@click.option("--url", metavar="URL", help="A new URL.")
@_settings_options
@_on_subscriber("admin")
def update(client: Client, subscriber: Record, yes: bool, as_json: bool, **flags: Any) -> None:
    """Change a subscriber.

    --action replaces all its actions, and --pull its URL. --set FIELD=null clears a setting, as in --set auth=null,
    and --set headers.NAME=null removes a header.
    """
    body = _body(subscriber, flags)
    wanted = subscriber | body
    if isinstance(wanted["url"], str) and not (
        has_url(subscriber, wanted["url"]) and queue(wanted) == queue(subscriber)
    ):
        _confirm_url(client, subscriber["pipelineId"], wanted, yes)
    if body.get("disabled") is True and subscriber["backlog"]:
        cancelled = health_views.open_work(subscriber["backlog"])
        confirm(f"Disable {subscriber_label(subscriber)} and cancel {cancelled}", yes)
    show(client.call("PATCH", _path(subscriber), body, subscriber["etag"]), views.subscriber, as_json)


def _switch(name: str, role: KeyRole, change: Record, summary: str) -> None:
    @subscribers.command(name, help=summary)
    @_on_subscriber(role)
    def switch(client: Client, subscriber: Record, as_json: bool) -> None:
        response = client.call("PATCH", _path(subscriber), change)
        show(response, lambda _: say(f"{subscriber_label(response.data)} is {response.data['status']}."), as_json)
        if response.data["disabled"]:
            note(f"It gets nothing until `fanpost subscribers enable`.{client.calling_key.caveat('admin')}")


_switch("pause", "operator", {"paused": True}, "Hold a subscriber's deliveries.")
_switch("resume", "operator", {"paused": False}, "Send what was held, and carry on.")
_switch("enable", "admin", {"disabled": False}, "Enable a subscriber that a 410 answer disabled.")


@subscribers.command()
@yes_option
@_on_subscriber("admin")
def delete(client: Client, subscriber: Record, yes: bool, as_json: bool) -> None:
    """Delete a subscriber and cancel its open deliveries."""
    cancelled = health_views.open_work(subscriber["backlog"])
    confirm(f"Delete {subscriber_label(subscriber)} and cancel {cancelled}", yes)
    response = client.call("DELETE", _path(subscriber), etag=subscriber["etag"])
    show(response, lambda _: say(f"Deleted {subscriber_label(subscriber)}."), as_json)
    if subscriber["backlog"]:
        note(f"That cancels {cancelled}.")


@subscribers.command()
@_on_subscriber("admin")
def secret(client: Client, subscriber: Record, as_json: bool) -> None:
    """Print the secret that signs a subscriber's deliveries."""
    show(client.get(f"{_path(subscriber)}/secret"), views.secret, as_json)


@subscribers.command("rotate-secret")
@click.option("--revoke-old", is_flag=True, help="Stop signing with earlier secrets at once, as after a leak.")
@_on_subscriber("admin")
def rotate_secret(client: Client, subscriber: Record, revoke_old: bool, as_json: bool) -> None:
    """Print a new secret. The old one also signs for 24 hours."""
    show(client.call("POST", f"{_path(subscriber)}/secret/rotate", {"revokeOld": revoke_old}), views.secret, as_json)
