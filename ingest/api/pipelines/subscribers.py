"""/subscribers"""

from __future__ import annotations

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from ingest.access.audit_events import SECRET_CHANGE, subscriber_edit, subscriber_event
from ingest.access.caller import ADMIN, OPERATOR, VIEWER
from ingest.api.changes.secret_rotation import with_secret
from ingest.api.changes.subscriber import changed_subscriber
from ingest.api.changes.subscriber_list import name_taken
from ingest.api.checks.ineffective import refuse_ineffective
from ingest.api.endpoint import Audited, Endpoints, Read
from ingest.api.lookup import get_pipeline, get_subscriber, lock_pipeline, lock_subscriber, require_readable
from ingest.api.pipelines.views import subscriber_view
from ingest.api.results import Deleted, Done, Listing
from ingest.errors import invalid_field, not_found
from shared.model.filters import SubscriberPage
from shared.model.pipeline import MAX_SUBSCRIBERS
from shared.model.secrecy import Revealed
from shared.model.subscriber import NewSubscriber, Rotation, SubscriberChange, SubscriberDetail, SubscriberSecret
from shared.signatures import new_secret
from shared.store.configuration import subscribers
from shared.store.configuration.listings import list_subscriber_ids
from shared.store.configuration.pipeline_edits import save_pipeline
from shared.store.configuration.pipelines import StoredPipeline, name_pipelines
from shared.store.configuration.subscribers import StoredSubscriber
from shared.store.database import Session
from shared.store.monitoring.backlogs import count_subscriber_backlogs
from shared.store.monitoring.health import get_subscriber_health

endpoints = Endpoints()

_ALL_BUT_PAUSING = dict.fromkeys(SubscriberChange.model_fields.keys() - {"paused"}, ADMIN)


async def _details(session: Session, ids: list[str], *, is_new: bool = False) -> list[SubscriberDetail]:
    """Returns them in the order of the ids."""
    found = await subscribers.get_subscribers(session, ids)
    stored, health = [found[id_] for id_ in ids if id_ in found], await get_subscriber_health(session, ids)
    names = await name_pipelines(session, {each.pipeline_id for each in stored})
    backlogs = await count_subscriber_backlogs(session, ids)
    return [
        subscriber_view(
            SubscriberDetail,
            each,
            health.get(each.id),
            is_new=is_new,
            pipeline_name=names[each.pipeline_id],
            backlog=backlogs[each.id],
        )
        for each in stored
    ]


async def _listing(session: Session, pipeline_id: str | None, page: SubscriberPage) -> Listing:
    total, ids = await list_subscriber_ids(session, pipeline_id, page)
    return Listing.of(await _details(session, ids), page, total)


def _secret_of(subscriber: StoredSubscriber) -> SubscriberSecret:
    now = datetime.now(UTC)
    expires_at = max((old.expires_at for old in subscriber.old_secrets if old.expires_at > now), default=None)
    return SubscriberSecret.model_construct(secret=Revealed(subscriber.secret), old_secret_expires_at=expires_at)


async def _save_one(session: Session, pipeline: StoredPipeline, subscriber: StoredSubscriber) -> None:
    require_readable(pipeline, subscriber)
    new = replace(pipeline, subscribers={subscriber.id: subscriber})
    if subscriber.settings.name and await subscribers.is_name_taken(session, subscriber):
        raise name_taken("name")
    refuse_ineffective(pipeline, new, {subscriber.id: ""})
    await save_pipeline(session, pipeline, new)


@endpoints.read("/subscribers", VIEWER, SubscriberDetail, query=SubscriberPage)
async def list_subscribers(call: Read, page: SubscriberPage) -> Listing:
    """List or search the subscribers of all pipelines."""
    async with call.db.session() as session:
        return await _listing(session, None, page)


@endpoints.read("/pipelines/{id}/subscribers", VIEWER, SubscriberDetail, query=SubscriberPage)
async def list_pipeline_subscribers(call: Read, page: SubscriberPage) -> Listing:
    """List or search a pipeline's subscribers."""
    async with call.db.session() as session:
        await get_pipeline(session, call.id, subscribers=False)
        return await _listing(session, call.id, page)


@endpoints.audited("POST", "/pipelines/{id}/subscribers", ADMIN, SubscriberDetail, body=NewSubscriber, status=201)
async def add_subscriber(call: Audited, given: NewSubscriber) -> Done:
    """Add a subscriber to a pipeline."""
    pipeline = await lock_pipeline(call.db, call.id, subscribers=False)
    if await subscribers.count_subscribers(call.db, call.id) >= MAX_SUBSCRIBERS:
        raise invalid_field("url", f"cannot be added: a pipeline has at most {MAX_SUBSCRIBERS} subscribers")
    new = await asyncio.to_thread(changed_subscriber, None, pipeline.id, given, call.services.settings)
    await _save_one(call.db, pipeline, new)
    return Done((await _details(call.db, [new.id], is_new=True))[0], [subscriber_edit(None, new)])


@endpoints.read("/subscribers/{id}", VIEWER, SubscriberDetail)
async def read_subscriber(call: Read) -> SubscriberDetail:
    """Read a subscriber."""
    async with call.db.session() as session:
        if not (found := await _details(session, [call.id])):
            raise not_found("subscriber")
        return found[0]


@endpoints.audited(
    "PATCH",
    "/subscribers/{id}",
    OPERATOR,
    SubscriberDetail,
    body=SubscriberChange,
    fields_need=_ALL_BUT_PAUSING,
    is_conditional=True,
)
async def change_subscriber(call: Audited, change: SubscriberChange) -> Done:
    """Change, pause, resume or enable a subscriber."""
    pipeline = await lock_subscriber(call.db, call.id)
    call.require_unchanged((old := pipeline.subscribers[call.id]).etag)
    new = await asyncio.to_thread(changed_subscriber, old, pipeline.id, change, call.services.settings)
    await _save_one(call.db, pipeline, new)
    return Done((await _details(call.db, [call.id]))[0], [subscriber_edit(old, new)] if new != old else [])


@endpoints.audited("DELETE", "/subscribers/{id}", ADMIN, Deleted, is_conditional=True)
async def delete_subscriber(call: Audited) -> Done:
    """Delete a subscriber and its secrets, and cancel its open deliveries."""
    pipeline = await lock_subscriber(call.db, call.id)
    call.require_unchanged((old := pipeline.subscribers[call.id]).etag)
    await save_pipeline(call.db, pipeline, replace(pipeline, subscribers={}))
    return Done(Deleted(id=call.id), [subscriber_edit(old, None)])


@endpoints.audited("GET", "/subscribers/{id}/secret", ADMIN, SubscriberSecret)
async def read_secret(call: Audited) -> Done:
    """Read the secret that signs a subscriber's deliveries."""
    subscriber = await get_subscriber(call.db, call.id)
    if not subscriber.secret:
        require_readable(subscriber)
    return Done(_secret_of(subscriber), [subscriber_event("subscriber.revealSecret", subscriber)])


@endpoints.audited("POST", "/subscribers/{id}/secret/rotate", ADMIN, SubscriberSecret, body=Rotation)
async def rotate_secret(call: Audited, rotation: Rotation) -> Done:
    """Give a subscriber a new secret. Each earlier one also signs for 24 hours from when it was replaced."""
    pipeline = await lock_subscriber(call.db, call.id)
    new = with_secret(pipeline.subscribers[call.id], new_secret(), datetime.now(UTC), revoke_old=rotation.revoke_old)
    await _save_one(call.db, pipeline, new)
    event = subscriber_event("subscriber.rotateSecret", new, {"secret": SECRET_CHANGE})
    return Done(_secret_of(new), [event._replace(details=rotation.model_dump_json())])
