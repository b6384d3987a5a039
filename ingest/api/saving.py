"""Reads a pipeline for a change, and writes what changed."""

from __future__ import annotations

from typing import Any

import sql
from ingest.errors import not_found
from shared.actions.late_masks import MASK_PERIODS, updated_periods
from shared.actions.plan import Chain, Route
from shared.ids import new_id
from shared.model.secrecy import REVEAL
from shared.model.subscriber import Schedule
from shared.model.urls import display_url
from shared.store.database import Session
from shared.store.pipelines import OLD_SECRETS, StoredPipeline, StoredSubscriber, get_pipelines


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
    settings_json = settings.model_dump_json(context=REVEAL)
    await session.fetch("save_pipeline", new.id, settings.name, new.token, settings_json, settings.alerts)
    same_retry = old.settings.retry == settings.retry
    pairs = [(old.subscribers.get(id_), each) for id_, each in sorted(new.subscribers.items())]
    rows = [_row(new, before, after) for before, after in pairs if before != after or not same_retry]
    if rows:
        await session.connection.executemany(sql.queries()["save_subscriber"], rows)
    if unordered := [b.id for a, b in pairs if a and a.settings.ordered and not b.settings.ordered]:
        await session.fetch("forget_order", unordered)
    if disabled := [b.id for a, b in pairs if a and b.settings.disabled and not a.settings.disabled]:
        await session.fetch("cancel_deliveries", disabled, "The subscriber was disabled.")
    if removed := sorted(old.subscribers.keys() - new.subscribers.keys()):
        await session.fetch("delete_subscribers", removed)
        await session.fetch(
            "cancel_deliveries", removed, f"The {'pipeline' if new.deleted else 'subscriber'} was deleted."
        )
    version = await session.value("publish_changes", new.id, Chain(settings.actions).reads_body)
    periods = MASK_PERIODS.validate_json(old.mask_periods)
    if (updated := updated_periods(periods, settings.actions, version)) != periods:
        await session.fetch("save_mask_periods", new.id, MASK_PERIODS.dump_json(updated).decode())


def _row(pipeline: StoredPipeline, old: StoredSubscriber | None, new: StoredSubscriber) -> tuple[Any, ...]:
    settings = new.settings
    return (
        new.id,
        new.pipeline_id,
        settings.model_dump_json(exclude_defaults=True, context=REVEAL),
        new.secret,
        OLD_SECRETS.dump_json(new.old_secrets, context=REVEAL).decode(),
        bool(old and old.settings.url != settings.url),
        display_url(settings.url),
        settings.paused,
        settings.ordered,
        bool(settings.when),
        settings.max_concurrency,
        settings.rate_per_second,
        Schedule.of(pipeline.settings.retry, settings.retry).length_s(),
        None if old and old.settings.disabled == settings.disabled else settings.disabled,
        Route.of(new.id, settings).reads_body,
        settings.name,
        new_id() if old and old.settings.when != settings.when else None,
        old != new,
    )
