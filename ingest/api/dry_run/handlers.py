"""/pipelines/test and /pipelines/{id}/test"""

from __future__ import annotations

import asyncio
from dataclasses import replace

from ingest.access.caller import OPERATOR
from ingest.api.changes.pipeline import blank_pipeline
from ingest.api.checks.actions import check_actions
from ingest.api.checks.ineffective import refuse_ineffective, refuse_ineffective_actions
from ingest.api.dry_run.pipeline import DryRunServices, StoredWebhook, try_pipeline
from ingest.api.endpoint import Endpoints, Read
from ingest.api.jobs.visible_job import get_stored_job, require_bodies, visible_job
from ingest.api.lookup import get_pipeline, require_readable
from ingest.api.results import WithRawJson
from ingest.errors import RequestError, invalid_field
from shared.actions.mask import MASKED
from shared.body.values import dump, parse
from shared.model.dry_run import DryRun, DryRunResult
from shared.store.configuration.pipelines import StoredPipeline

endpoints = Endpoints()

_UNAVAILABLE = "***UNAVAILABLE***"
_VALUES_UNAVAILABLE = (
    f"A mask has hidden values of this job, so the actions saw {_UNAVAILABLE} in their place. "
    "Wherever the result shows that, the value of a new webhook would be sent unmasked."
)


@endpoints.read("/pipelines/test", OPERATOR, DryRunResult, body=DryRun)
async def dry_run_unsaved(call: Read, given: DryRun) -> WithRawJson:
    """Try actions without a pipeline. Nothing is stored or sent."""
    return await _run(call, given, blank_pipeline())


@endpoints.read("/pipelines/{id}/test", OPERATOR, DryRunResult, body=DryRun)
async def dry_run(call: Read, given: DryRun) -> WithRawJson:
    """Try a pipeline on a payload or a stored job. Nothing is stored or sent."""
    async with call.db.session() as session:
        pipeline = await get_pipeline(session, call.id)
    require_readable(pipeline)
    return await _run(call, given, pipeline)


async def _run(call: Read, given: DryRun, pipeline: StoredPipeline) -> WithRawJson:
    if ("payload" in given.model_fields_set) == bool(given.job_id):
        raise invalid_field("payload", "or jobId is required, and not both")
    pipeline = await asyncio.to_thread(_with_tried_settings, pipeline, given)
    services = DryRunServices(call.services.sandbox, call.services.bodies, call.id)
    return await try_pipeline(
        services, pipeline, given, await _stored(call, given.job_id) if given.job_id else call.text
    )


def _with_tried_settings(pipeline: StoredPipeline, given: DryRun) -> StoredPipeline:
    """Raises the errors that saving the settings would."""
    settings = pipeline.settings
    if given.actions is not None:
        check_actions(given.actions)
        settings = settings.model_copy(update={"actions": given.actions})
    if "source" in given.model_fields_set:
        settings = settings.model_copy(update={"source": given.source}).without_secrets()
    tried = replace(pipeline, settings=settings)
    if settings is not pipeline.settings:
        refuse_ineffective(pipeline, tried, {})
    if given.subscriber_actions is not None:
        check_actions(given.subscriber_actions, name="subscriberActions")
        refuse_ineffective_actions(settings, given.subscriber_actions, "subscriberActions")
    return tried


async def _stored(call: Read, job_id: str) -> StoredWebhook:
    """Masked values get another marker, so that the result shows as masked only what the tried actions mask."""
    async with call.db.snapshot() as session:
        stored = await get_stored_job(session, job_id)
    require_bodies(stored.summary)
    visible = await visible_job(call, stored)
    if not (body := visible.payload):
        raise RequestError(409, "payload_withheld", visible.note or "The payload is withheld.")
    context = dump(visible.context)
    if not (stored.pipeline.history.has_masks and (MASKED.encode() in body.data or MASKED in context)):
        return StoredWebhook(body, visible.context)
    body = body._replace(data=body.data.replace(MASKED.encode(), _UNAVAILABLE.encode()))
    return StoredWebhook(body, parse(context.replace(MASKED, _UNAVAILABLE)), _VALUES_UNAVAILABLE)
