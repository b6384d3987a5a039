"""/subscribers"""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime

from ingest.api.ineffective import refuse_ineffective
from ingest.api.lookup import get_pipeline, get_subscriber, lock_pipeline, lock_subscriber, require_readable
from ingest.api.operation import Call, Deleted, Listing, Operations
from ingest.api.pipelines import WRITE_TIMEOUT_S
from ingest.api.secrets import with_secret
from ingest.api.subscriber_changes import changed_subscriber, name_taken
from ingest.api.views import subscriber_view
from ingest.errors import invalid_field
from shared.model.filters import SubscriberPage
from shared.model.pipeline import MAX_SUBSCRIBERS
from shared.model.secrecy import Revealed
from shared.model.subscriber import (
    NewSubscriber,
    Rotation,
    SubscriberChange,
    SubscriberDetail,
    SubscriberSecret,
    new_secret,
)
from shared.store import subscribers
from shared.store.database import Session
from shared.store.deliveries import count_subscriber_backlogs
from shared.store.health import get_subscriber_health
from shared.store.listings import list_subscriber_ids
from shared.store.pipelines import StoredPipeline, name_pipelines, save_pipeline
from shared.store.subscribers import StoredSubscriber

operations = Operations()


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


@operations.add("GET", "/subscribers", SubscriberDetail, query=SubscriberPage)
async def list_subscribers(call: Call, page: SubscriberPage) -> Listing:
    """List or search the subscribers of all pipelines."""
    async with call.services.database.session() as session:
        return await _listing(session, None, page)


@operations.add("GET", "/pipelines/{id}/subscribers", SubscriberDetail, query=SubscriberPage)
async def list_pipeline_subscribers(call: Call, page: SubscriberPage) -> Listing:
    """List or search a pipeline's subscribers."""
    async with call.services.database.session() as session:
        await get_pipeline(session, call.id, subscribers=False)
        return await _listing(session, call.id, page)


@operations.add("POST", "/pipelines/{id}/subscribers", SubscriberDetail, body=NewSubscriber, status=201)
async def add_subscriber(call: Call, given: NewSubscriber) -> SubscriberDetail:
    """Add a subscriber to a pipeline."""
    async with call.services.database.transaction() as session:
        old = await lock_pipeline(session, call.id, subscribers=False)
        if await subscribers.count_subscribers(session, call.id) >= MAX_SUBSCRIBERS:
            raise invalid_field("url", f"cannot be added: a pipeline has at most {MAX_SUBSCRIBERS} subscribers")
        new = changed_subscriber(None, old.id, given, call.services.settings.allow_networks)
        await _save_one(session, old, new)
        return (await _details(session, [new.id], is_new=True))[0]


@operations.add("GET", "/subscribers/{id}", SubscriberDetail)
async def read_subscriber(call: Call) -> SubscriberDetail:
    """Read a subscriber."""
    async with call.services.database.session() as session:
        await get_subscriber(session, call.id)
        return (await _details(session, [call.id]))[0]


@operations.add("PATCH", "/subscribers/{id}", SubscriberDetail, body=SubscriberChange)
async def change_subscriber(call: Call, change: SubscriberChange) -> SubscriberDetail:
    """Change, pause, resume or enable a subscriber."""
    async with call.services.database.transaction(WRITE_TIMEOUT_S) as session:
        old = await lock_subscriber(session, call.id)
        call.require_unchanged(old.subscribers[call.id].etag)
        new = changed_subscriber(old.subscribers[call.id], old.id, change, call.services.settings.allow_networks)
        await _save_one(session, old, new)
    async with call.services.database.session() as session:
        return (await _details(session, [call.id]))[0]


@operations.add("DELETE", "/subscribers/{id}", Deleted)
async def delete_subscriber(call: Call) -> Deleted:
    """Delete a subscriber and cancel its open deliveries."""
    async with call.services.database.transaction(WRITE_TIMEOUT_S) as session:
        old = await lock_subscriber(session, call.id)
        call.require_unchanged(old.subscribers[call.id].etag)
        await save_pipeline(session, old, replace(old, subscribers={}))
    return Deleted(id=call.id)


@operations.add("GET", "/subscribers/{id}/secret", SubscriberSecret)
async def read_secret(call: Call) -> SubscriberSecret:
    """Read the secret that signs a subscriber's deliveries."""
    async with call.services.database.session() as session:
        return _secret_of(await get_subscriber(session, call.id))


@operations.add("POST", "/subscribers/{id}/secret/rotate", SubscriberSecret, body=Rotation)
async def rotate_secret(call: Call, rotation: Rotation) -> SubscriberSecret:
    """Give a subscriber a new secret. Each earlier one also signs for 24 hours from when it was replaced."""
    async with call.services.database.transaction() as session:
        old = await lock_subscriber(session, call.id)
        new = with_secret(old.subscribers[call.id], new_secret(), datetime.now(UTC), revoke_old=rotation.revoke_old)
        await _save_one(session, old, new)
    return _secret_of(new)
