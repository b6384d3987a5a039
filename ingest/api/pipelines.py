"""/pipelines"""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime

from ingest.api.changes import blank_pipeline, changed_pipeline, new_token, without_secrets
from ingest.api.operation import Call, Deleted, Listing, Operations, Saved
from ingest.api.saving import differs, get_pipeline, lock_pipeline, save
from ingest.api.views import pipeline_view
from shared.model.base import Model
from shared.model.job import Page
from shared.model.pipeline import NewPipeline, Pipeline, PipelineChange, Rejection
from shared.store.database import Session
from shared.store.pipelines import StoredPipeline, get_pipelines

operations = Operations()

WRITE_TIMEOUT_S = 60  # Deleting a subscriber cancels all of its backlog.


async def _saved(call: Call, session: Session, old: StoredPipeline, new: StoredPipeline, dry_run: bool) -> Saved:
    if (changed := differs(old, new)) and dry_run:
        new = replace(new, updated_at=datetime.now(UTC))
    elif changed:
        await save(session, old, new)
        # The settings are not read back, since they know which of their secrets are new and to be shown.
        new = replace(await get_pipeline(session, new.id), settings=new.settings)
    added = new.subscribers.keys() - old.subscribers.keys()
    return Saved(pipeline_view(new, call.services.settings.base_url, added), changed)


@operations.add("POST", "/pipelines", Pipeline, body=NewPipeline, status=201, key="pipeline", reports_change=True)
async def create_pipeline(call: Call, given: NewPipeline) -> Saved:
    """Create a pipeline with its subscribers."""
    old = blank_pipeline()
    new = changed_pipeline(old, given, call.services.settings.allow_networks)
    async with call.services.database.transaction() as session:
        return await _saved(call, session, old, new, given.dry_run)


@operations.add("GET", "/pipelines", Pipeline, query=Page)
async def list_pipelines(call: Call, page: Page) -> Listing:
    """List pipelines, newest first."""
    async with call.services.database.session() as session:
        ids = [row["id"] for row in await session.fetch("list_pipeline_ids", page.limit, page.offset)]
        pipelines, total = await get_pipelines(session, ids), await session.value("count_pipelines")
    return Listing.of(
        [pipeline_view(each, call.services.settings.base_url) for each in pipelines.values()], page, total
    )


@operations.add("GET", "/pipelines/{id}", Pipeline, key="pipeline")
async def read_pipeline(call: Call) -> Pipeline:
    """Read a pipeline."""
    async with call.services.database.session() as session:
        return pipeline_view(await get_pipeline(session, call.id), call.services.settings.base_url)


@operations.add("PATCH", "/pipelines/{id}", Pipeline, body=PipelineChange, key="pipeline", reports_change=True)
async def change_pipeline(call: Call, change: PipelineChange) -> Saved:
    """Change a pipeline."""
    async with call.services.database.transaction(WRITE_TIMEOUT_S) as session:
        old = await lock_pipeline(session, call.id)
        call.require_unchanged(old.etag)
        new = changed_pipeline(old, change, call.services.settings.allow_networks)
        return await _saved(call, session, old, new, change.dry_run)


@operations.add("DELETE", "/pipelines/{id}", Deleted)
async def delete_pipeline(call: Call) -> Deleted:
    """Delete a pipeline and cancel its open deliveries. Its jobs stay readable."""
    async with call.services.database.transaction(WRITE_TIMEOUT_S) as session:
        old = await lock_pipeline(session, call.id)
        call.require_unchanged(old.etag)
        await save(session, old, replace(without_secrets(old), deleted=True))
        await session.fetch("delete_pipeline", call.id)
    return Deleted(id=call.id)


@operations.add("POST", "/pipelines/{id}/token/rotate", Pipeline, key="pipeline")
async def rotate_token(call: Call) -> Model:
    """Give a pipeline a new source URL. The old one stops working at once."""
    async with call.services.database.transaction() as session:
        old = await lock_pipeline(session, call.id)
        return (await _saved(call, session, old, replace(old, token=new_token()), dry_run=False)).model


@operations.add("GET", "/pipelines/{id}/rejections", Rejection, query=Page)
async def list_rejections(call: Call, page: Page) -> Listing:
    """List the last 100 requests that a pipeline refused, newest first."""
    await call.services.rejections.flush()
    async with call.services.database.session() as session:
        await get_pipeline(session, call.id, subscribers=False)
        rows = await session.fetch("list_rejections", call.id)
    return Listing.cut_from([Rejection.model_validate_json(row[0]) for row in rows], page)
