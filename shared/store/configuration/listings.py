"""Searches and sorts pipelines and subscribers."""

from __future__ import annotations

from typing import Any, NamedTuple

import sql
from shared.model.filters import PipelinePage, SubscriberPage
from shared.store import queries
from shared.store.database import Executor


class Listed(NamedTuple):
    total: int
    ids: list[str]


async def list_pipeline_ids(db: Executor, page: PipelinePage) -> Listed:
    return await queries.row(db, Listed, sql.query("list_pipeline_ids", holds_q="holds_q"), **_parameters(page))


async def list_subscriber_ids(db: Executor, pipeline_id: str | None, page: SubscriberPage) -> Listed:
    query = sql.query("list_subscriber_ids", holds_q="holds_q")
    return await queries.row(db, Listed, query, **_parameters(page), pipeline_id=pipeline_id)


def _parameters(page: PipelinePage | SubscriberPage) -> dict[str, Any]:
    """Every form of a letter becomes the lower case of its capital, since Greek has two small forms of one."""
    letters = {each for each in page.q or "" if not each.isascii() and len(each.upper()) == len(each.lower()) == 1}
    lowered = {form: each.upper().lower() for each in letters for form in (each, each.upper())}
    lowered |= {"ς": lowered["Σ"]} if "Σ" in lowered else {}
    return vars(page) | {"q": page.q or None, "upper": "".join(lowered), "lower": "".join(lowered.values())}
