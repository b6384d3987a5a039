"""Runs a pipeline's actions on a payload, through the code that the splitter runs, and keeps nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ingest.access.caller import OPERATOR
from ingest.api.changes.pipeline import blank_pipeline
from ingest.api.checks.actions import check_actions
from ingest.api.checks.ineffective import refuse_ineffective, refuse_ineffective_actions
from ingest.api.dry_run.subscribers import TOO_MANY, Trial, try_subscribers
from ingest.api.endpoint import Endpoints, Read
from ingest.api.jobs.subscriber_results import shown_results
from ingest.api.jobs.visible_job import get_stored_job, require_bodies, shown_json, shown_result, visible_job
from ingest.api.lookup import get_pipeline, require_readable
from ingest.api.results import WithRawJson
from ingest.bodies import Bodies
from ingest.errors import RequestError, invalid_field
from ingest.receiving.label_expressions import LabelEvaluation
from ingest.receiving.labelling import Labeller, evaluate_labels
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.base import Stop
from shared.actions.delivery_body import DeliverySource
from shared.actions.labels import hidden_labels
from shared.actions.mask import MASKED
from shared.actions.plan import Plan
from shared.actions.process import EACH_HAS_ITS_REASON, Outcome, Webhook, endings
from shared.actions.routing import indexes_in
from shared.actions.sandbox import Sandbox
from shared.body.fields import find_spans
from shared.body.reading import Body
from shared.body.values import dump, parse
from shared.ids import new_id
from shared.model.dry_run import DryRun, DryRunResult, Recipient
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import display_url
from shared.store.configuration.pipelines import StoredPipeline

endpoints = Endpoints()

_Context = dict[str, Any]
"""{headers, query, eventType}"""

_NO_SUBSCRIBER = "The actions succeed, but the pipeline has no enabled subscriber to send the result to."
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


class Trier(NamedTuple):
    """What a dry run needs of a server."""

    sandbox: Sandbox
    bodies: Bodies
    pipeline_id: str
    """Empty if there is no pipeline."""


StoredWebhook = tuple[Body, _Context, str | None]


async def _run(call: Read, given: DryRun, pipeline: StoredPipeline) -> WithRawJson:
    if ("payload" in given.model_fields_set) == bool(given.job_id):
        raise invalid_field("payload", "or jobId is required, and not both")
    pipeline = await asyncio.to_thread(_with_tried_settings, pipeline, given)
    trier = Trier(call.services.sandbox, call.services.bodies, call.id)
    return await try_pipeline(trier, pipeline, given, await _stored(call, given.job_id) if given.job_id else call.text)


async def try_pipeline(
    trier: Trier, pipeline: StoredPipeline, given: DryRun, tried: str | StoredWebhook
) -> WithRawJson:
    """`tried` is the JSON text of `given`, which holds the payload as it was written, or else the stored job."""
    enabled = {
        id_: each.settings for id_, each in pipeline.subscribers.items() if not (each.settings.disabled or each.error)
    }
    if given.subscriber_actions is not None:
        enabled = {"": SubscriberSettings(actions=given.subscriber_actions)}
    plan = Plan.of(pipeline.settings.actions, enabled, pipeline.settings.batch_type_path)
    policy = MetadataPolicy(pipeline.token, pipeline.settings, plan.chain.masks)
    if isinstance(tried, str):
        (payload, context), note = (
            await _given(trier, tried, given, Labeller(pipeline.settings, policy, plan.chain.masks)),
            None,
        )
    else:
        payload, context, note = tried
    if context["eventType"] and (given.job_id or given.event_type) and hidden_labels(pipeline.settings).event_type:
        context = context | {"eventType": MASKED}
    stored_context = policy.describe(context["headers"].items(), context["query"].items(), context["eventType"])[1]
    webhook = Webhook(given.job_id or new_id(), payload, stored_context)
    async with trier.sandbox.slot(trier.pipeline_id, len(webhook.body.data)):
        outcome = await trier.sandbox.process(plan, webhook)
    source = DeliverySource(webhook, outcome.result or outcome.payload)
    trial = await try_subscribers(
        trier.sandbox, trier.pipeline_id, source, outcome.recipients, enabled, has_secrets=bool(plan.chain.masks)
    )
    body = None if outcome.stop else source.result or webhook.body
    view = _view(plan, outcome, trial, enabled, has_pipeline=bool(trier.pipeline_id)).model_copy(
        update={
            "note": " ".join(filter(None, [note, None if trial.is_complete else TOO_MANY])) or None,
            "content_type": body.content_type if body else None,
        }
    )
    show = shown_result if plan.chain.template else shown_json
    result = (await show(trier.bodies, body))[1] if body else "null"
    return WithRawJson(view, {"result": result, "subscriberResults": await shown_results(trier.bodies, trial.entries)})


def _view(
    plan: Plan, outcome: Outcome, trial: Trial, enabled: Mapping[str, SubscriberSettings], *, has_pipeline: bool
) -> DryRunResult:
    stops, stopped_ids = dict(endings(plan, outcome)), trial.stopped_ids
    recipients = [each for each in outcome.recipients if each.subscriber_id not in stopped_ids]
    if trial.error or (stopped_ids and not recipients):
        stops[None] = Stop("failed", trial.error) if trial.error else Stop("filtered", EACH_HAS_ITS_REASON)
    ending = stops.get(None)
    # A pipeline without subscribers counts as completed, because its actions have succeeded.
    status = ending.status if ending and (outcome.stop or enabled) else "completed"
    assert status != "cancelled"
    reason = ending.cause if ending and ending.status == "filtered" else None
    if reason and status == "completed":
        reason = _NO_SUBSCRIBER if has_pipeline else None
    return DryRunResult(
        status=status,
        error=next((stop.cause for id_, stop in stops.items() if id_ or stop.status == "failed"), None),
        reason=reason,
        note=None,
        content_type=None,
        subscribers=[
            Recipient(
                id=id_,
                name=enabled[id_].name,
                url=display_url(enabled[id_].url),
                elements=indexes_in(kept) if kept else None,
            )
            for id_, _, kept in recipients
            if id_
        ],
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


async def _given(trier: Trier, request_text: str, given: DryRun, labeller: Labeller) -> tuple[Body, _Context]:
    start, end = find_spans(request_text, frozenset(["payload"]))[-1]
    body = Body.of_json(text := request_text[start:end])
    headers = {name.lower(): value for name, value in given.headers.items()}
    labels = await asyncio.to_thread(labeller.labels, headers, given.query.items(), body.data, text)
    if isinstance(labels, LabelEvaluation):
        labels = await evaluate_labels(labels, trier.sandbox, trier.pipeline_id)
    event_type = given.event_type or labels.event_type
    return body, {"headers": given.headers, "query": given.query, "eventType": event_type}


async def _stored(call: Read, job_id: str) -> StoredWebhook:
    """Returns the job's payload and context, and a note if masks have hidden values in them.

    Those values are marked differently, so that the result shows as masked only what the tried actions mask.
    """
    async with call.db.snapshot() as session:
        stored = await get_stored_job(session, job_id)
    require_bodies(stored.summary)
    visible = await visible_job(call, stored)
    if not (body := visible.payload):
        raise RequestError(409, "payload_withheld", visible.note or "The payload is withheld.")
    context = dump(visible.context)
    if not (stored.pipeline.history.has_masks and (MASKED.encode() in body.data or MASKED in context)):
        return body, visible.context, None
    body = body._replace(data=body.data.replace(MASKED.encode(), _UNAVAILABLE.encode()))
    return body, parse(context.replace(MASKED, _UNAVAILABLE)), _VALUES_UNAVAILABLE
