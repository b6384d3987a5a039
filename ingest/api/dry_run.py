"""Runs a pipeline's actions on a payload, through the code that the splitter runs, and keeps nothing."""

from __future__ import annotations

from dataclasses import replace

from ingest.api.ineffective import refuse_ineffective
from ingest.api.lookup import get_pipeline, require_readable
from ingest.api.operation import Call, Operations, WithRawJson
from ingest.api.pipeline_changes import check_actions
from ingest.api.visible_job import get_stored_job, shown_json, visible_job
from ingest.errors import RequestError, invalid_field
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.plan import Plan
from shared.actions.process import Webhook, endings
from shared.actions.routing import indexes_in
from shared.body.fields import find_spans
from shared.body.reading import Body
from shared.body.values import dump
from shared.ids import new_id
from shared.model.dry_run import DryRun, DryRunResult, Recipient
from shared.model.urls import display_url
from shared.store.pipelines import StoredPipeline

operations = Operations()


@operations.add("POST", "/pipelines/{id}/test", DryRunResult, body=DryRun)
async def dry_run(call: Call, given: DryRun) -> WithRawJson:
    """Try a pipeline on a payload or a stored job. Nothing is stored or sent."""
    if ("payload" in given.model_fields_set) == bool(given.job_id):
        raise invalid_field("payload", "or jobId is required, and not both")
    check_actions(given.actions or [])
    async with call.services.database.session() as session:
        pipeline = await get_pipeline(session, call.id)
    require_readable(pipeline)
    if given.actions is not None:
        tried = pipeline.settings.model_copy(update={"actions": given.actions})
        refuse_ineffective(pipeline, replace(pipeline, settings=tried), {})
    enabled = {
        id_: each.settings for id_, each in pipeline.subscribers.items() if not (each.settings.disabled or each.error)
    }
    plan = Plan.of(pipeline.settings.actions if given.actions is None else given.actions, enabled)
    webhook = await _stored(call, given.job_id) if given.job_id else _given(call, given, pipeline, plan)
    async with call.services.sandbox.slot(call.id, len(webhook.body.data)):
        outcome = await call.services.sandbox.process(plan, webhook)
    body = None if outcome.stop else outcome.result or outcome.payload or webhook.body
    stops = dict(endings(plan, outcome))
    ending = stops.get(None)
    # A pipeline without subscribers counts as completed, because its actions have succeeded.
    status = ending.status if ending and (outcome.stop or enabled) else "completed"
    assert status != "cancelled"
    reason = ending.cause if ending and ending.status == "filtered" else None
    if reason and status == "completed":
        reason = "The actions succeed, but the pipeline has no enabled subscriber to send the result to."
    view = DryRunResult(
        status=status,
        error=next((stop.cause for id_, stop in stops.items() if id_ or stop.status == "failed"), None),
        reason=reason,
        content_type=body.content_type if body else None,
        subscribers=[
            Recipient(
                id=id_,
                name=enabled[id_].name,
                url=display_url(enabled[id_].url),
                elements=indexes_in(kept) if kept else None,
            )
            for id_, _, kept in outcome.recipients
        ],
    )
    return WithRawJson(view, {"result": (await shown_json(call.services, body))[1] if body else "null"})


def _given(call: Call, given: DryRun, pipeline: StoredPipeline, plan: Plan) -> Webhook:
    start, end = find_spans(call.text, frozenset(["payload"]))[-1]
    body = Body.of_json(call.text[start:end])
    policy = MetadataPolicy(pipeline.token, pipeline.settings, plan.chain.masks)
    headers = {name.lower(): value for name, value in given.headers.items()}
    event_type = given.event_type or policy.preset.identify(headers, body.data)[1]
    return Webhook(new_id(), body, policy.describe(headers.items(), given.query.items(), event_type)[1])


async def _stored(call: Call, job_id: str) -> Webhook:
    async with call.services.database.snapshot() as session:
        stored = await get_stored_job(session, job_id)
    visible = await visible_job(call.services, stored)
    if not visible.payload:
        raise RequestError(409, "payload_withheld", visible.note or "The payload is withheld.")
    return Webhook(job_id, visible.payload, dump(visible.context))
