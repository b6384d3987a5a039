"""The options that narrow a list. `jobs list` and `replay` share theirs, so that a list shows what a replay takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import get_args

import click

from fanpost.commands.client_command import Command, page_options, together
from fanpost.commands.values import period_options, pipeline_option
from shared.enums import ENDED_JOB_STATUSES, OPEN_JOB_STATUSES, DeliveryFilter, SortOrder, SubscriberStatus

JOB_STATUSES = (*OPEN_JOB_STATUSES, *ENDED_JOB_STATUSES)


def _text(given: str) -> str:
    """An empty text is refused, since an unset shell variable would otherwise widen a replay."""
    if not given.strip():
        raise click.BadParameter("must not be empty")
    return given


def _search_option(summary: str) -> Callable[[Command], Command]:
    return click.option("--search", "-q", "q", type=_text, metavar="TEXT", help=summary)


def status_option(statuses: Sequence[str]) -> Callable[[Command], Command]:
    return click.option("--status", type=click.Choice(statuses), help="Only those with this status.")


subscriber_option = click.option("--subscriber", help="Only this subscriber's deliveries, by name, id or URL.")


def job_filter_options(statuses: Sequence[str]) -> Callable[[Command], Command]:
    """Apart from `pipeline` and `subscriber`, the arguments are named as the API names its filters."""
    return together(
        pipeline_option,
        _search_option("Text in the body, the headers or the query, or an id."),
        status_option(statuses),
        period_options,
        click.option("--event-type", "eventType", type=_text, metavar="TYPE", help="Only this type of event."),
        click.option(
            "--delivery-id",
            "deliveryId",
            type=_text,
            metavar="ID",
            help="The provider's id for the webhook, or its Idempotency-Key.",
        ),
        subscriber_option,
        click.option(
            "--delivery-status",
            "deliveryStatus",
            type=click.Choice(get_args(DeliveryFilter)),
            help="Only jobs that have such a delivery.",
        ),
    )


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
