"""/pipelines"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

from ingest.api.lookup import get_pipeline, lock_pipeline, require_readable
from ingest.api.operation import Call, Deleted, Listing, Operations, Saved
from ingest.api.pipeline_changes import blank_pipeline, changed_pipeline, new_token
from ingest.api.views import health_of, pipeline_view
from shared.model.base import Model
from shared.model.filters import Page, PipelinePage
from shared.model.pipeline import NewPipeline, Pipeline, PipelineChange, Rejection
from shared.store import listings, pipelines, rejections
from shared.store.database import Executor, Session
from shared.store.pipelines import StoredPipeline
from shared.store.subscribers import count_subscribers_by_pipeline

operations = Operations()

WRITE_TIMEOUT_S = 60  # One call may save 20,000 subscribers.
_MOST_LISTED_SUBSCRIBERS = 100


async def _view(call: Call, db: Executor, stored: StoredPipeline, new_ids: Collection[str] = ()) -> Pipeline:
    return await pipeline_view(stored, await health_of(db, [stored]), call.services.settings.base_url, new_ids)


async def _saved(call: Call, session: Session, old: StoredPipeline, new: StoredPipeline, dry_run: bool) -> Saved:
    if (changed := new.differs_from(old)) and dry_run:
        new = replace(new, updated_at=datetime.now(UTC))
    elif changed:
        await pipelines.save_pipeline(session, old, new)
        # The settings are not read back, since they know which of their secrets are new and to be shown.
        new = replace(await get_pipeline(session, new.id), settings=new.settings)
    added = new.subscribers.keys() - old.subscribers.keys()
    return Saved(await _view(call, session, new, added), changed)


@operations.add("POST", "/pipelines", Pipeline, body=NewPipeline, status=201, key="pipeline", reports_change=True)
async def create_pipeline(call: Call, given: NewPipeline) -> Saved:
    """Create a pipeline with its subscribers."""
    old = blank_pipeline()
    new = changed_pipeline(old, given, call.services.settings.allow_networks)
    async with call.services.database.transaction() as session:
        return await _saved(call, session, old, new, given.dry_run)


@operations.add("GET", "/pipelines", Pipeline, query=PipelinePage)
async def list_pipelines(call: Call, page: PipelinePage) -> Listing:
    """List or search pipelines."""
    async with call.services.database.session() as session:
        total, ids = await listings.list_pipeline_ids(session, page)
        counts = await count_subscribers_by_pipeline(session, ids)
        large = {id_: count for id_, count in counts.items() if count > _MOST_LISTED_SUBSCRIBERS}
        stored = await pipelines.get_pipelines(session, set(ids) - large.keys())
        stored |= await pipelines.get_pipelines(session, large, subscribers=False) if large else {}
        health = await health_of(session, stored.values())
    base_url = call.services.settings.base_url
    views = [
        await pipeline_view(stored[id_], health, base_url, unread_subscribers=large.get(id_, 0))
        for id_ in ids
        if id_ in stored
    ]
    return Listing.of(views, page, total)


@operations.add("GET", "/pipelines/{id}", Pipeline, key="pipeline")
async def read_pipeline(call: Call) -> Pipeline:
    """Read a pipeline."""
    async with call.services.database.session() as session:
        stored = await get_pipeline(session, call.id)
    return await _view(call, call.services.database, stored)


@operations.add("PATCH", "/pipelines/{id}", Pipeline, body=PipelineChange, key="pipeline", reports_change=True)
async def change_pipeline(call: Call, change: PipelineChange) -> Saved:
    """Change a pipeline."""
    async with call.services.database.transaction(WRITE_TIMEOUT_S) as session:
        old = await lock_pipeline(session, call.id)
        call.require_unchanged(old.etag)
        require_readable(old)
        new = changed_pipeline(old, change, call.services.settings.allow_networks)
        return await _saved(call, session, old, new, change.dry_run)


@operations.add("DELETE", "/pipelines/{id}", Deleted)
async def delete_pipeline(call: Call) -> Deleted:
    """Delete a pipeline and cancel its open deliveries. Its jobs stay readable."""
    async with call.services.database.transaction(WRITE_TIMEOUT_S) as session:
        old = await lock_pipeline(session, call.id)
        call.require_unchanged(old.etag)
        new = replace(old, settings=old.settings.without_secrets(), subscribers={}, deleted=True)
        await pipelines.save_pipeline(session, old, new)
    return Deleted(id=call.id)


@operations.add("POST", "/pipelines/{id}/token/rotate", Pipeline, key="pipeline")
async def rotate_token(call: Call) -> Model:
    """Give a pipeline a new source URL. The old one stops working at once."""
    async with call.services.database.transaction() as session:
        old = await lock_pipeline(session, call.id)
        require_readable(old)
        return (await _saved(call, session, old, replace(old, token=new_token()), dry_run=False)).model


@operations.add("GET", "/pipelines/{id}/rejections", Rejection, query=Page)
async def list_rejections(call: Call, page: Page) -> Listing:
    """List the last 100 requests that a pipeline refused, newest first."""
    await call.services.rejections.flush()
    async with call.services.database.session() as session:
        await get_pipeline(session, call.id, subscribers=False)
        return Listing.cut_from(await rejections.list_rejections(session, call.id), page)
