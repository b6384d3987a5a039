"""The options that narrow a list. `jobs list`, `replay` and `erase` share theirs, so a list shows what they take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, get_args

import click

from fanpost.client.api import Client, Record
from fanpost.client.lookup import subscriber_id
from fanpost.commands.client_command import Command, page_options, together
from fanpost.commands.values import moment, not_empty
from shared.enums import ENDED_JOB_STATUSES, OPEN_JOB_STATUSES, DeliveryFilter, SortOrder, SubscriberStatus

JOB_STATUSES = (*OPEN_JOB_STATUSES, *ENDED_JOB_STATUSES)


def _search_option(summary: str) -> Callable[[Command], Command]:
    return click.option("--search", "-q", "q", type=not_empty, metavar="TEXT", help=summary)


def status_option(statuses: Sequence[str]) -> Callable[[Command], Command]:
    return click.option("--status", type=click.Choice(statuses), help="Only those with this status.")


since_option = click.option("--since", type=moment, metavar="TIME", help="From this time: 2h, yesterday, 2027-01-31.")
period_options = together(since_option, click.option("--until", type=moment, metavar="TIME", help="Before this time."))
pipeline_option = click.option("--pipeline", "-p", help="Only this pipeline, by name or id.")
subscriber_option = click.option("--subscriber", help="Only this subscriber's deliveries, by name, id or URL.")


def job_filter_options(statuses: Sequence[str]) -> Callable[[Command], Command]:
    """Apart from `pipeline` and `subscriber`, the arguments are named as the API names its filters."""
    return together(
        pipeline_option,
        _search_option("Text in the body, the headers or the query, or an id."),
        status_option(statuses),
        period_options,
        click.option("--event-type", "eventType", type=not_empty, metavar="TYPE", help="Only this type of event."),
        click.option(
            "--delivery-id",
            "deliveryId",
            type=not_empty,
            metavar="ID",
            help="The provider's id for the webhook or, if it sent none, its Idempotency-Key.",
        ),
        subscriber_option,
        click.option(
            "--delivery-status",
            "deliveryStatus",
            type=click.Choice(get_args(DeliveryFilter)),
            help="Only jobs that have such a delivery.",
        ),
    )


def job_filters(client: Client, pipeline_id: str | None, subscriber: str | None, **options: Any) -> Record:
    """Returns the API's filters for the options that were given."""
    if options["deliveryStatus"] == "unsent" and subscriber is None:
        raise click.UsageError("--delivery-status unsent needs --subscriber.")
    ids = {"pipelineId": pipeline_id, "subscriberId": subscriber_id(client, subscriber, pipeline_id)}
    return {name: value for name, value in (options | ids).items() if value is not None}


def list_options(searched: str) -> Callable[[Command], Command]:
    """For the lists of pipelines and of subscribers."""
    return together(
        _search_option(f"A part of the {searched}, or the id."),
        status_option(get_args(SubscriberStatus)),
        click.option(
            "--sort",
            type=click.Choice(get_args(SortOrder)),
            default="newest",
            show_default=True,
            help="`status` puts trouble first.",
        ),
        page_options,
    )
