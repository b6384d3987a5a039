"""Runs a pipeline's actions on a payload, through the code that the splitter runs, and keeps nothing."""

from __future__ import annotations

from ingest.api.changes import check_actions
from ingest.api.jobs import ONE_SNAPSHOT, summary
from ingest.api.operation import Call, Exact, Operations
from ingest.api.payloads import shown_json, visible_payload
from ingest.api.saving import get_pipeline
from ingest.errors import Refusal, invalid_field
from ingest.providers import preset_for
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.plan import Plan
from shared.actions.process import Webhook
from shared.body.fields import find_spans
from shared.body.reading import Body
from shared.ids import new_id
from shared.model.pipeline import DryRun, DryRunResult, Recipient
from shared.model.urls import shown_url
from shared.store.pipelines import StoredPipeline

operations = Operations()


@operations.add("POST", "/pipelines/{id}/test", DryRunResult, body=DryRun)
async def dry_run(call: Call, given: DryRun) -> Exact:
    """Try a pipeline on a payload or a stored job. Nothing is stored or sent."""
    if ("payload" in given.model_fields_set) == bool(given.job_id):
        raise invalid_field("payload", "or jobId is required, and not both")
    check_actions(given.actions or [])
    async with call.services.database.session() as session:
        pipeline = await get_pipeline(session, call.id)
    enabled = {id_: each.settings for id_, each in pipeline.subscribers.items() if not each.settings.disabled}
    plan = Plan.of(pipeline.settings.actions if given.actions is None else given.actions, enabled)
    webhook = await _stored(call, given.job_id) if given.job_id else _given(call, given, pipeline, plan)
    async with call.services.sandbox.room_for(len(webhook.body.data)):
        outcome = await call.services.sandbox.process(plan, webhook)
    body = None if outcome.stop else outcome.result or outcome.payload or webhook.body
    view = DryRunResult(
        status=outcome.stop.status if outcome.stop else "completed",
        error=next((stop.cause for _, stop in outcome.stops), None),
        content_type=body.content_type if body else None,
        subscribers=[Recipient(id=id_, url=shown_url(enabled[id_].url)) for id_, _ in outcome.recipients],
    )
    return Exact(view, {"result": (await shown_json(call.services, body))[1] if body else "null"})


def _given(call: Call, given: DryRun, pipeline: StoredPipeline, plan: Plan) -> Webhook:
    start, end = find_spans(call.text, frozenset(["payload"]))[-1]
    body, preset = Body.of_json(call.text[start:end]), preset_for(pipeline.settings.source)
    headers = {name.lower(): value for name, value in given.headers.items()}
    event_type = given.event_type or preset.identify(headers, body.data)[1]
    policy = MetadataPolicy(pipeline.token, preset, pipeline.settings.forward_headers, plan.chain.masks)
    return Webhook(new_id(), body, policy.describe(headers.items(), given.query.items(), event_type)[1])


async def _stored(call: Call, job_id: str) -> Webhook:
    async with call.services.database.transaction(mode=ONE_SNAPSHOT) as session:
        job = await summary(session, job_id)
        (stored,) = await session.fetch("get_bodies", job_id)
    if not (payload := await visible_payload(call.services, job, stored)):
        raise Refusal(409, "payload_withheld", "This job's payload is withheld until its actions have masked it.")
    return Webhook(job_id, payload, stored["context"])
