"""`fanpost audit`"""

from __future__ import annotations

from functools import partial
from typing import Any, get_args

import click

from fanpost.client.api import Client
from fanpost.client.lookup import find_pipeline, find_subscriber, id_even_if_deleted
from fanpost.commands.client_command import calls_api, page_options, show
from fanpost.commands.filters import period_options, pipeline_option
from fanpost.commands.values import not_empty
from fanpost.views import audit as audit_views
from shared.enums import AuditAction


@click.command()
@pipeline_option
@click.option("--subscriber", help="Only this subscriber, by name, id or URL.")
@click.option("--target", type=click.UUID, metavar="ID", help="Only this pipeline, subscriber, job, operation or key.")
@click.option("--key", "keyName", type=not_empty, metavar="NAME", help="Only what keys of this name did.")
@click.option(
    "--action",
    type=click.Choice(get_args(AuditAction)),
    metavar="ACTION",
    help=f"One of {', '.join(get_args(AuditAction))}.",
)
@period_options
@page_options
@click.option("--cursor", metavar="ID", help="Only entries before this one.")
@calls_api("admin")
def audit(client: Client, pipeline: str | None, subscriber: str | None, as_json: bool, **query: Any) -> None:
    """Show who changed what, newest first.

    It lists every change, bulk call and reveal of a secret. Name a deleted pipeline or subscriber by its id.
    """
    if subscriber is not None and query["target"]:
        raise click.UsageError("Give either --subscriber or --target.")
    within = None if pipeline is None else id_even_if_deleted(pipeline, partial(find_pipeline, client))
    if subscriber is not None:
        query["target"] = id_even_if_deleted(subscriber, lambda name: find_subscriber(client, name, within))
    show(client.get("/audit", pipelineId=within, **query), audit_views.entries, as_json)
