"""`fanpost operations`"""

from __future__ import annotations

from typing import Any, get_args
from uuid import UUID

import click

from fanpost.client.api import Client
from fanpost.client.lookup import pipeline_id
from fanpost.commands.bulk_command import wait_option
from fanpost.commands.client_command import calls_api, confirm, page_options, show, yes_option
from fanpost.commands.filters import pipeline_option, status_option
from fanpost.commands.following import follow, is_under_way, require_completed
from fanpost.terminal import counted, note
from fanpost.views import operations as operation_views
from shared.enums import OperationStatus

_operation_argument = click.argument("operation", type=click.UUID)


@click.group()
def operations() -> None:
    """Follow and stop retries, replays, erasures and the like.

    OPERATION is an id.
    """


@operations.command("list")
@pipeline_option
@status_option(get_args(OperationStatus))
@page_options
@calls_api("viewer")
def list_operations(client: Client, pipeline: str | None, as_json: bool, **query: Any) -> None:
    """List the operations that are running or ended in the last day."""
    response = client.get("/operations", pipelineId=pipeline_id(client, pipeline), **query)
    show(response, operation_views.operations, as_json)


@operations.command("show")
@_operation_argument
@wait_option
@calls_api("viewer")
def show_operation(client: Client, operation: UUID, wait: bool, as_json: bool) -> None:
    """Show how far an operation has come."""
    response = client.get(f"/operations/{operation}")  # With --wait too, so that a wrong address fails at once.
    if wait:
        caveat = client.calling_key.caveat("admin" if response.data["verb"] == "erase" else "operator")
        response = follow(client, str(operation), caveat)
    show(response, operation_views.operation, as_json)
    if wait:
        require_completed(response.data)


@operations.command()
@_operation_argument
@yes_option
@calls_api("operator")
def stop(client: Client, operation: UUID, yes: bool, as_json: bool) -> None:
    """Stop an operation, and cancel its untried deliveries."""
    found = client.get(path := f"/operations/{operation}").data
    if found["waiting"]:
        confirm(f"Stop the {found['verb']} and cancel {counted(found['waiting'], 'untried delivery')}", yes)
    elif not is_under_way(found):
        note("It had already ended.")
    show(client.call("DELETE", path), operation_views.operation, as_json)
