"""Searches and sorts pipelines and subscribers."""

from __future__ import annotations

from typing import Any, NamedTuple

from shared.model.filters import PipelinePage, SubscriberPage
from shared.store import queries
from shared.store.database import Executor


class Listed(NamedTuple):
    total: int
    ids: list[str]


async def list_pipeline_ids(db: Executor, page: PipelinePage) -> Listed:
    return await queries.row(db, Listed, "list_pipeline_ids", **_parameters(page))


async def list_subscriber_ids(db: Executor, pipeline_id: str | None, page: SubscriberPage) -> Listed:
    return await queries.row(db, Listed, "list_subscriber_ids", **_parameters(page), pipeline_id=pipeline_id)


def _parameters(page: PipelinePage | SubscriberPage) -> dict[str, Any]:
    q = (page.q or "").lower()
    letters = [each for each in set(q) if not each.isascii() and len(each.upper()) == 1]
    return vars(page) | {"q": q or None, "upper": "".join(map(str.upper, letters)), "lower": "".join(letters)}
