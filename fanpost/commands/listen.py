"""`fanpost listen`"""

from __future__ import annotations

import signal
from collections.abc import Collection
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from fanpost.client.api import Client, Failure, Record
from fanpost.client.lookup import find_pipeline, find_subscriber_in
from fanpost.commands.client_command import connect, interruptible, json_option
from fanpost.commands.credential_flags import sign_as_options
from fanpost.commands.options import which_stack
from fanpost.commands.setting_flags import phrases
from fanpost.commands.values import given_secret, not_empty, number
from fanpost.terminal import note
from fanpost.views.labels import subscriber_label
from shared.ids import is_id

if TYPE_CHECKING:
    from fanpost.listening.pulling import Handle

_FOR_A_PORT = ("port", "status", "fail", "stall_seconds")
_FOR_A_NEW_SUBSCRIBER = ("event_types", "sign_as", "sign_as_secret")
_FOR_PULLING = ("forward", "timeout_seconds", "brief", *_FOR_A_NEW_SUBSCRIBER)
_LONGEST_TIMEOUT_S = 60  # A temporary subscriber must not expire while its handler works.
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@click.command()
@click.option("--pipeline", "-p", type=not_empty, metavar="NAME", help="Pull this pipeline's webhooks.")
@click.option("--subscriber", type=not_empty, metavar="NAME", help="Pull for this subscriber, and add none.")
@click.option("--forward", metavar="URL", help="Send each to this handler: a URL, localhost:8000/hook or 8000.")
@click.option(
    "--event-type",
    "--event-types",
    "event_types",
    metavar="TYPE",
    multiple=True,
    callback=phrases,
    help="Only this type, such as 'invoice.*'. Repeatable.",
)
@sign_as_options
@click.option(
    "--secret",
    "secrets",
    type=given_secret,
    metavar="SECRET",
    multiple=True,
    help="The subscriber's whsec_ secret, as text, @FILE or -.  [default: a new one, or on a port ask the API]",
)
@click.option(
    "--timeout-seconds",
    type=click.IntRange(1, _LONGEST_TIMEOUT_S),
    default=30,
    show_default=True,
    help="How long to wait for the handler's answer.",
)
@click.option("--brief", is_flag=True, help="Print one line for each pulled delivery.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=4000,
    show_default=True,
    help="The port to receive on. 0 picks a free one.",
)
@click.option(
    "--status",
    type=click.IntRange(200, 599),
    help="Answer with this status.  [default: 200, or 401 to a bad signature]",
)
@click.option("--fail", type=click.IntRange(0), default=0, metavar="N", help="Answer 500 to the first N requests.")
@click.option("--stall-seconds", type=number, default=0, help="Wait this long before each answer.")
@which_stack
@json_option
@interruptible
def listen(pipeline: str | None, subscriber: str | None, **given: Any) -> None:
    """Print webhooks, and forward them to a handler on this machine.

    With --pipeline, it pulls from any Fanpost through a temporary subscriber, and opens no port:

    \b
        fanpost listen --pipeline orders --forward localhost:8000/hook

    Without --pipeline or --subscriber, it receives on --port and verifies each signature. Fanpost delivers there only
    if its FANPOST_ALLOW_NETWORKS admits 127.0.0.1.
    """
    from shared.signatures import signing_key

    if not all(map(signing_key, given["secrets"])):
        fix = "give a whsec_ secret, as `fanpost subscribers secret` prints. A provider's goes in --sign-as-secret"
        raise click.BadParameter(fix, param_hint="--secret")
    if pipeline is None and subscriber is None:
        _refuse(_FOR_PULLING, "needs --pipeline, which says whose webhooks to pull")
        _receive(given)
        return
    _refuse(
        _FOR_A_PORT, "is for listening on a port, without --pipeline or --subscriber. To reach yours, use --forward"
    )
    if len(given["secrets"]) > 1:
        raise click.UsageError("A subscriber has one secret: give --secret once.")
    handle, purpose = _handler(given)
    _unwind_on_signals()
    if subscriber is not None:
        _refuse(_FOR_A_NEW_SUBSCRIBER, "would change the subscriber: use `fanpost subscribers update` for that")
        _pull_existing(subscriber.strip(), pipeline, handle, purpose, given)
    elif pipeline is not None:
        _pull_temporarily(pipeline, handle, purpose, given)


def _refuse(names: Collection[str], reason: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{option.opts[0]} {reason}.")


def _receive(given: Record) -> None:
    import asyncio

    from fanpost.listening import listener
    from fanpost.listening.signatures import SignatureChecker
    from shared.settings import SetupError
    from shared.signatures import signing_key

    keys = [signing_key(secret) for secret in given["secrets"]]
    try:
        client = None if keys else connect(given["data_dir"])
    except SetupError as error:
        client = None
        note(f"Without --secret or the API, signatures are not checked. {error}")
    responses = listener.Responses(given["status"], given["fail"], given["stall_seconds"])
    asyncio.run(listener.listen(given["port"], SignatureChecker(keys, client), responses, as_json=given["as_json"]))


def _handler(given: Record) -> tuple[Handle, str]:
    """Returns what takes the deliveries, and the sentence that announces it."""
    from fanpost.listening.forwarding import Forwarder, handler_url, print_only

    if given["forward"] is None:
        printer = partial(print_only, as_json=given["as_json"], is_brief=given["brief"])
        return printer, "Printing and acknowledging each delivery until Ctrl-C."
    try:
        url = handler_url(given["forward"])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--forward") from None
    forwarder = Forwarder(url, given["timeout_seconds"], given["as_json"], given["brief"])
    return forwarder, f"Forwarding to {forwarder} until Ctrl-C."


def _unwind_on_signals() -> None:
    """Makes SIGTERM and SIGHUP run `finally` blocks, as Ctrl-C does. One that `nohup` ignores stays ignored."""

    def end(number: int, _frame: FrameType | None) -> None:
        for each in _ENDING_SIGNALS:  # When a terminal closes, both it and the shell send SIGHUP.
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    for each in _ENDING_SIGNALS:
        if signal.getsignal(each) is not signal.SIG_IGN:
            signal.signal(each, end)


def _pull_temporarily(pipeline: str, handle: Handle, purpose: str, given: Record) -> None:
    from fanpost.listening.temporary_subscriber import TemporarySubscriber
    from shared.signatures import new_secret

    if given["sign_as_secret"] and given["sign_as"] is None:
        raise click.UsageError("--sign-as-secret needs --sign-as, which names the provider.")
    client = connect(given["data_dir"])
    client.require("admin", "Without --subscriber, this command adds a subscriber, which")
    stored = find_pipeline(client, pipeline)
    (secret,) = given["secrets"] or [new_secret()]
    settings = {"secret": secret, "eventTypes": given["event_types"] or [], "timeoutSeconds": given["timeout_seconds"]}
    if given["sign_as"] is not None:
        settings["signAs"] = {"provider": given["sign_as"], "secret": given["sign_as_secret"] or secret}
    temporary = TemporarySubscriber(client, stored["id"], settings)
    try:
        note(f"Added the temporary subscriber {temporary.add()} to {stored['name']}.")
        note(f"Its signing secret is {'the one in --secret.' if given['secrets'] else secret}")
        if given["sign_as"]:
            used = "the secret in --sign-as-secret" if given["sign_as_secret"] else "that secret"
            note(f"It also signs as {given['sign_as']} does, with {used}.")
        note(purpose)
        temporary.pull(handle, given["timeout_seconds"])
    finally:
        temporary.delete()


def _pull_existing(name: str, pipeline: str | None, handle: Handle, purpose: str, given: Record) -> None:
    from fanpost.listening.pulling import Puller
    from fanpost.local.discovery import url_in_environment

    if given["secrets"] and is_id(name):
        url, id_ = url_in_environment() or connect(given["data_dir"]).url, name
    else:
        client = connect(given["data_dir"])
        if not given["secrets"]:
            client.require("operator")
        url, id_ = client.url, _pulling_subscriber(client, name, pipeline)
    if given["secrets"]:
        client = Client(url, given["secrets"][0], is_subscriber=True)
    else:
        note(f"An admin gets its signing secret from `fanpost subscribers secret {id_}`.")
    note(purpose)
    Puller(client, id_, given["timeout_seconds"]).run(handle)


def _pulling_subscriber(client: Client, name: str, pipeline: str | None) -> str:
    found = find_subscriber_in(client, name, pipeline)
    if not found["pull"]:
        raise Failure(f"{subscriber_label(found)} does not pull. Leave out --subscriber, and give --pipeline.")
    if found["paused"]:
        note(f"{subscriber_label(found)} is paused, so nothing will arrive until it is resumed.")
    return str(found["id"])
