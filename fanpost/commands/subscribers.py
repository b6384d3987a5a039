"""`fanpost subscribers`"""

from __future__ import annotations

from typing import Any

import click

from fanpost.client import views
from fanpost.client.api import Client, Record
from fanpost.client.lookup import find_pipeline, subscriber_id
from fanpost.client.terminal import note, say
from fanpost.commands.calling import calls_api, confirm, page_options, show, together, yes_option
from fanpost.commands.values import header_option, number, request_body, set_option

# Each is named after its field in the API.
_settings_options = together(
    click.option("--timeout-seconds", "timeoutSeconds", type=number, help="For a whole attempt."),
    click.option("--max-concurrency", "maxConcurrency", type=int, help="Requests at a time."),
    click.option("--rate-per-second", "ratePerSecond", type=number, help="Requests a second."),
    click.option("--ordered/--unordered", default=None, help="Whether a webhook waits for the one before."),
    click.option("--order-key", "orderKey", metavar="FIELD", help="Only equal values wait for each other."),
    click.option("--when", metavar="JMESPATH", help="Send only the webhooks for which this holds."),
    header_option,
    set_option,
)


def _body(stored: Record, flags: Record) -> Record:
    headers = [(f"headers.{name}", value) for name, value in flags.pop("headers")]
    settings = (*headers, *flags.pop("settings"))
    return request_body(stored, flags, settings)


def _path(client: Client, subscriber: str) -> str:
    return f"/subscribers/{subscriber_id(client, subscriber)}"


@click.group()
def subscribers() -> None:
    """Add, inspect, pause and change subscribers.

    SUBSCRIBER is an id, or a URL that only one subscriber has.
    """


@subscribers.command("list")
@click.argument("pipeline", required=False)
@page_options
@calls_api
def list_subscribers(client: Client, pipeline: str | None, as_json: bool, **page: Any) -> None:
    """List the subscribers of one pipeline, or of all."""
    within = "" if pipeline is None else f"/pipelines/{find_pipeline(client, pipeline)['id']}"
    show(client.get(f"{within}/subscribers", **page), views.subscribers, as_json)


@subscribers.command("show")
@click.argument("subscriber")
@calls_api
def show_subscriber(client: Client, subscriber: str, as_json: bool) -> None:
    """Show a subscriber's health and settings."""
    show(client.get(_path(client, subscriber)), views.subscriber, as_json)


@subscribers.command()
@click.argument("pipeline")
@click.argument("url")
@_settings_options
@calls_api
def add(client: Client, pipeline: str, as_json: bool, **flags: Any) -> None:
    """Add a subscriber to a pipeline."""
    path = f"/pipelines/{find_pipeline(client, pipeline)['id']}/subscribers"
    show(client.call("POST", path, _body({}, flags)), views.subscriber, as_json)


@subscribers.command()
@click.argument("subscriber")
@click.option("--url", help="A new URL.")
@_settings_options
@calls_api
def update(client: Client, subscriber: str, as_json: bool, **flags: Any) -> None:
    """Change a subscriber.

    --set FIELD=null clears a setting.
    """
    path = _path(client, subscriber)
    show(client.call("PATCH", path, _body(client.get(path).data, flags)), views.subscriber, as_json)


def _switch(name: str, change: Record, summary: str) -> None:
    @subscribers.command(name, help=summary)
    @click.argument("subscriber")
    @calls_api
    def switch(client: Client, subscriber: str, as_json: bool) -> None:
        answer = client.call("PATCH", _path(client, subscriber), change)
        show(answer, lambda _: say(f"{answer.data['url']} is {answer.data['status']}."), as_json)
        if answer.data["disabled"]:
            note("It gets nothing until `fanpost subscribers enable`.")


_switch("pause", {"paused": True}, "Hold a subscriber's deliveries.")
_switch("resume", {"paused": False}, "Send what was held, and carry on.")
_switch("enable", {"disabled": False}, "Enable a subscriber that a 410 answer disabled.")


@subscribers.command()
@click.argument("subscriber")
@yes_option
@calls_api
def delete(client: Client, subscriber: str, yes: bool, as_json: bool) -> None:
    """Delete a subscriber and cancel its open deliveries."""
    stored = client.get(path := _path(client, subscriber)).data
    confirm(f"Delete {stored['url']} and cancel its backlog of {stored['backlog']:,}", yes)
    show(client.call("DELETE", path), lambda _: say(f"Deleted {stored['url']}."), as_json)


@subscribers.command()
@click.argument("subscriber")
@calls_api
def secret(client: Client, subscriber: str, as_json: bool) -> None:
    """Print the secret that signs a subscriber's deliveries."""
    show(client.get(f"{_path(client, subscriber)}/secret"), views.secret, as_json)


@subscribers.command("rotate-secret")
@click.argument("subscriber")
@calls_api
def rotate_secret(client: Client, subscriber: str, as_json: bool) -> None:
    """Print a new secret. The old one also signs for 24 hours."""
    show(client.call("POST", f"{_path(client, subscriber)}/secret/rotate"), views.secret, as_json)
