"""/pipelines"""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

from ingest.access.audit_events import SECRET_CHANGE, pipeline_deletion, pipeline_edits, pipeline_event
from ingest.access.caller import ADMIN, UNLIMITED_ADMIN, VIEWER
from ingest.api.changes.pipeline import blank_pipeline, changed_pipeline, deleted_pipeline, new_token
from ingest.api.endpoint import Audited, Endpoints, Read
from ingest.api.lookup import get_pipeline, lock_pipeline, require_readable
from ingest.api.pipelines.source_tokens import require_free_tokens
from ingest.api.pipelines.views import health_of, pipeline_view
from ingest.api.results import Deleted, Done, Listing, Saved
from shared.enums import RejectionKind
from shared.model.filters import PipelinePage, RejectionPage
from shared.model.pipeline import NewPipeline, Pipeline, PipelineChange, Rejection
from shared.store.configuration import listings, pipelines
from shared.store.configuration.pipeline_edits import save_pipeline
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import count_subscribers_by_pipeline
from shared.store.receiving import rejections

endpoints = Endpoints()

_MOST_LISTED_SUBSCRIBERS = 100


async def _view(call: Read | Audited, stored: StoredPipeline, new_ids: Collection[str] = ()) -> Pipeline:
    return await pipeline_view(stored, await health_of(call.db, [stored]), call.services.settings.base_url, new_ids)


async def _save(call: Audited, old: StoredPipeline, new: StoredPipeline) -> StoredPipeline:
    await save_pipeline(call.db, old, new)
    # The settings are not read back, since they know which of their secrets are new and to be shown.
    return replace(await get_pipeline(call.db, new.id), settings=new.settings)


async def _apply(call: Audited, old: StoredPipeline, change: NewPipeline) -> Done:
    if change.alerts:
        call.caller.require(UNLIMITED_ADMIN, "A pipeline that takes alerts")
    # Checking templates, or thousands of subscribers, would hold up the webhooks on this event loop.
    (new, _), events = await asyncio.to_thread(changed_pipeline, old, change, call.services.settings), []
    if new.token != old.token:
        await require_free_tokens(call.db, {"sourceToken": new})
    if (changed := new != old) and change.dry_run:
        new = replace(new, updated_at=datetime.now(UTC))
    elif changed:
        events = await asyncio.to_thread(pipeline_edits, old, new)
        new = await _save(call, old, new)
    return Done(Saved(await _view(call, new, new.subscribers.keys() - old.subscribers.keys()), changed), events)


@endpoints.audited(
    "POST", "/pipelines", UNLIMITED_ADMIN, Pipeline, body=NewPipeline, status=201, key="pipeline", reports_change=True
)
async def create_pipeline(call: Audited, given: NewPipeline) -> Done:
    """Create a pipeline with its subscribers."""
    return await _apply(call, blank_pipeline(), given)


@endpoints.read("/pipelines", VIEWER, Pipeline, query=PipelinePage)
async def list_pipelines(call: Read, page: PipelinePage) -> Listing:
    """List or search pipelines."""
    async with call.db.session() as session:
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


@endpoints.read("/pipelines/{id}", VIEWER, Pipeline, key="pipeline")
async def read_pipeline(call: Read) -> Pipeline:
    """Read a pipeline."""
    async with call.db.session() as session:
        stored = await get_pipeline(session, call.id)
    return await _view(call, stored)


@endpoints.audited(
    "PATCH",
    "/pipelines/{id}",
    ADMIN,
    Pipeline,
    body=PipelineChange,
    key="pipeline",
    reports_change=True,
    is_conditional=True,
)
async def change_pipeline(call: Audited, change: PipelineChange) -> Done:
    """Change a pipeline."""
    old = await lock_pipeline(call.db, call.id)
    call.require_unchanged(old.etag)
    require_readable(old)
    return await _apply(call, old, change)


@endpoints.audited("DELETE", "/pipelines/{id}", ADMIN, Deleted, is_conditional=True)
async def delete_pipeline(call: Audited) -> Done:
    """Delete a pipeline and its secrets, and cancel its open deliveries. Its jobs stay readable."""
    old = await lock_pipeline(call.db, call.id)
    call.require_unchanged(old.etag)
    await save_pipeline(call.db, old, deleted_pipeline(old))
    return Done(Deleted(id=call.id), [pipeline_deletion(old)])


@endpoints.audited("POST", "/pipelines/{id}/token/rotate", ADMIN, Pipeline, key="pipeline")
async def rotate_token(call: Audited) -> Done:
    """Give a pipeline a new source URL. The old one stops working at once."""
    old = await lock_pipeline(call.db, call.id)
    require_readable(old)
    new = await _save(call, old, replace(old, token=new_token()))
    return Done(await _view(call, new), [pipeline_event("pipeline.rotateToken", new, {"sourceToken": SECRET_CHANGE})])


@endpoints.read("/pipelines/{id}/rejections", VIEWER, Rejection, query=RejectionPage)
async def list_rejections(call: Read, page: RejectionPage) -> Listing:
    """List the last requests to a pipeline that made no job, newest first. It keeps 100 of each kind."""
    await call.services.rejections.flush()
    async with call.db.session() as session:
        await get_pipeline(session, call.id, subscribers=False)
        kinds: list[RejectionKind] = [page.kind] if page.kind else ["refusal", "handshake"]
        return Listing.cut_from(await rejections.list_rejections(session, call.id, kinds), page)
