"""Finds the pipeline or subscriber that a call names, or refuses the call."""

from __future__ import annotations

from ingest.errors import RequestError, not_found
from shared.store.configuration import pipelines
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber, get_subscribers
from shared.store.database import Executor, Session


async def get_pipeline(db: Executor, id_: str, *, subscribers: bool = True) -> StoredPipeline:
    pipeline = (await pipelines.get_pipelines(db, [id_], subscribers=subscribers)).get(id_)
    if not pipeline or pipeline.deleted:
        raise not_found("pipeline")
    return pipeline


async def lock_pipeline(session: Session, id_: str, *, subscribers: bool = True) -> StoredPipeline:
    await pipelines.lock_pipeline(session, id_)
    return await get_pipeline(session, id_, subscribers=subscribers)


async def get_subscriber(db: Executor, id_: str) -> StoredSubscriber:
    if not (subscriber := (await get_subscribers(db, [id_])).get(id_)):
        raise not_found("subscriber")
    return subscriber


async def lock_subscriber(session: Session, id_: str) -> StoredPipeline:
    """Returns the subscriber's pipeline, without the other subscribers, which may be many."""
    pipeline = await lock_pipeline(session, (await get_subscriber(session, id_)).pipeline_id, subscribers=False)
    pipeline.subscribers[id_] = await get_subscriber(session, id_)
    return pipeline


def require_readable(*stored: StoredPipeline | StoredSubscriber) -> None:
    """Refuses a change to unreadable settings, because saving it could drop a signature check or a mask."""
    for each in stored:
        if each.error:
            raise RequestError(409, "settings_unreadable", each.error)
