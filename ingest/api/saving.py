"""Reads a pipeline for a change, and writes what changed."""

from __future__ import annotations

from typing import Any

import sql
from ingest.errors import not_found
from shared.actions.plan import Route
from shared.model.subscriber import Schedule
from shared.model.urls import shown_url
from shared.store.database import Session
from shared.store.pipelines import StoredPipeline, StoredSubscriber, get_pipelines


async def get_pipeline(session: Session, id_: str, *, subscribers: bool = True) -> StoredPipeline:
    pipeline = (await get_pipelines(session, [id_], subscribers=subscribers)).get(id_)
    if not pipeline or pipeline.deleted:
        raise not_found("pipeline")
    return pipeline


async def lock_pipeline(session: Session, id_: str, *, subscribers: bool = True) -> StoredPipeline:
    await session.fetch("lock_pipeline", id_)
    return await get_pipeline(session, id_, subscribers=subscribers)


async def get_subscriber(session: Session, id_: str) -> StoredSubscriber:
    rows = await session.fetch("get_subscribers", [id_], ())
    if not rows or rows[0]["deleted"]:
        raise not_found("subscriber")
    return StoredSubscriber.of(rows[0])


async def lock_subscriber(session: Session, id_: str) -> StoredPipeline:
    """Its pipeline, with none of the other subscribers, which may be many."""
    pipeline = await lock_pipeline(session, (await get_subscriber(session, id_)).pipeline_id, subscribers=False)
    pipeline.subscribers[id_] = await get_subscriber(session, id_)
    return pipeline


def differs(old: StoredPipeline, new: StoredPipeline) -> bool:
    # Settings are compared as JSON, since Python takes 1, 1.0 and true in an action's config for equal.
    return old != new or old.settings.model_dump_json() != new.settings.model_dump_json()


async def save(session: Session, old: StoredPipeline, new: StoredPipeline) -> None:
    """A subscriber that is in neither is left alone."""
    if not differs(old, new):
        return
    settings = new.settings
    await session.fetch("save_pipeline", new.id, settings.name, new.token, settings.model_dump_json(), settings.alerts)
    same_retry = old.settings.retry == settings.retry
    pairs = [(old.subscribers.get(id_), each) for id_, each in sorted(new.subscribers.items())]
    rows = [_row(new, before, after) for before, after in pairs if before != after or not same_retry]
    if rows:
        await session.connection.executemany(sql.queries()["save_subscriber"], rows)
    if unordered := [b.id for a, b in pairs if a and a.settings.ordered and not b.settings.ordered]:
        await session.fetch("forget_order", unordered)
    if removed := sorted(old.subscribers.keys() - new.subscribers.keys()):
        await session.fetch("delete_subscribers", removed)
    await session.fetch("publish_changes", new.id, bool(settings.actions))


def _row(pipeline: StoredPipeline, old: StoredSubscriber | None, new: StoredSubscriber) -> tuple[Any, ...]:
    settings = new.settings
    return (
        new.id,
        new.pipeline_id,
        settings.model_dump_json(exclude_defaults=True),
        new.secret,
        new.old_secret,
        new.old_secret_expires_at,
        shown_url(settings.url),
        settings.paused,
        settings.ordered,
        bool(settings.when),
        settings.max_concurrency,
        settings.rate_per_second,
        Schedule.of(pipeline.settings.retry, settings.retry).length_s(),
        None if old and old.settings.disabled == settings.disabled else settings.disabled,
        Route.of(new.id, settings).reads_body,
    )
