"""`fanpost test` and `fanpost schema`, which work on a pipelines file and need no server."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import parse_qsl

import click
import msgspec

from fanpost.client.api import Failure, Record, Response
from fanpost.commands.client_command import interruptible, json_option, show
from fanpost.commands.options import header_option
from fanpost.commands.values import given_body
from fanpost.views import jobs as job_views
from shared.body.values import dump

if TYPE_CHECKING:
    from fanpost.pipelines_file.declarations import Declaration

_RawFields = dict[str, msgspec.Raw]


@click.command()
@click.argument("file", type=click.File("rb"))
@click.argument("pipeline")
@click.argument("body", type=given_body)
@header_option
@click.option("--query", default="", metavar="A=1&B=2", help="The webhook's query.")
@click.option("--event-type", help="In place of the one that the provider or eventTypeFrom gives.")
@json_option
@interruptible
def test(
    file: BinaryIO,
    pipeline: str,
    body: bytes,
    headers: tuple[tuple[str, str], ...],
    query: str,
    event_type: str | None,
    as_json: bool,
) -> None:
    """Try a file's pipeline on a payload, with no server.

    BODY is JSON, @FILE, or - for standard input. Exits with 1 if an action fails, also a subscriber's own. The
    variables for secrets and URLs need not be set.
    """
    from fanpost.client.dry_runs import dry_run_request, exit_if_failed
    from fanpost.pipelines_file.declarations import read_for_trial, reporting_mistakes

    parameters = dict(parse_qsl(query.removeprefix("?"), keep_blank_values=True))
    request = dry_run_request(body, {"headers": dict(headers), "query": parameters, "eventType": event_type})
    with reporting_mistakes(file.name, "Nothing was tried"):
        response = _tried(declaration := read_for_trial(file.read(), pipeline), request)
    show(response, partial(job_views.dry_run, {"subscribers": _subscribers(declaration)}), as_json)
    exit_if_failed(response)


def _tried(declaration: Declaration, request: bytes) -> Response:
    import asyncio

    from ingest.api.dry_run.without_server import dry_run_declared

    response = Response(*asyncio.run(dry_run_declared(dump(declaration.written), request.decode())))
    if not (error := response.fields.get("error")):
        return _with_urls_as_written(response, declaration)
    if mistakes := [declaration.mistake(each["field"], each["message"]) for each in error["details"]]:
        raise ExceptionGroup("refused", mistakes)
    raise Failure(error["message"])


def _with_urls_as_written(response: Response, declaration: Declaration) -> Response:
    """The other fields stay raw, so that a result's numbers keep their digits."""
    data = msgspec.json.decode(msgspec.json.decode(response.body, type=_RawFields)["data"], type=_RawFields)
    recipients = [
        each | {"url": declaration.variables.subscriber_url(each["id"], each["url"])}
        for each in response.data["subscribers"]
    ]
    return Response(
        response.status, msgspec.json.encode(response.fields | {"data": data | {"subscribers": recipients}})
    )


def _subscribers(declaration: Declaration) -> list[Record]:
    from shared.model.urls import display_url

    entries = {f"subscribers[{index}]": each for index, each in enumerate(declaration.written.get("subscribers", ()))}
    url_of = declaration.variables.subscriber_url
    return [
        {"name": None} | each | {"id": id_, "displayUrl": url_of(id_, display_url(each.get("url")))}
        for id_, each in entries.items()
    ]


@click.command()
def schema() -> None:
    """Print the JSON Schema of a pipelines file, for editors."""
    from ingest.api.file_schema import file_schema_text

    click.echo(file_schema_text(), nl=False)
