"""Runs a pipeline's actions on a payload, through the code that the splitter runs, and keeps nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from ingest.api.dry_run.subscribers import TOO_MANY, Trial, try_subscribers
from ingest.api.jobs.subscriber_results import shown_results
from ingest.api.jobs.visible_job import shown_json, shown_result
from ingest.api.results import WithRawJson
from ingest.bodies import Bodies
from ingest.receiving.label_expressions import LabelEvaluation
from ingest.receiving.labelling import Labeller, evaluate_labels
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.base import Stop
from shared.actions.delivery_body import DeliverySource
from shared.actions.endings import EACH_HAS_ITS_REASON, endings
from shared.actions.labels import hidden_labels
from shared.actions.mask import MASKED
from shared.actions.plan import Plan
from shared.actions.process import Outcome, Webhook
from shared.actions.routing import indexes_in
from shared.actions.sandbox import Sandbox
from shared.body.fields import find_spans
from shared.body.reading import Body
from shared.ids import new_id
from shared.model.dry_run import DryRun, DryRunResult, Recipient
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import display_url
from shared.store.configuration.pipelines import StoredPipeline

_Context = dict[str, Any]
"""{headers, query, eventType}"""

_NO_SUBSCRIBER = "The actions succeed, but the pipeline has no enabled subscriber to send the result to."


class DryRunServices(NamedTuple):
    """What a dry run needs of a server."""

    sandbox: Sandbox
    bodies: Bodies
    pipeline_id: str
    """Empty if there is no pipeline."""


class StoredWebhook(NamedTuple):
    payload: Body
    context: _Context
    note: str | None = None
    """Set if masks have hidden values in the job."""


async def try_pipeline(
    services: DryRunServices, pipeline: StoredPipeline, given: DryRun, tried: str | StoredWebhook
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
        labeller, note = Labeller(pipeline.settings, policy, plan.chain.masks), None
        payload, context = await _given(services, tried, given, labeller)
    else:
        payload, context, note = tried
    if context["eventType"] and (given.job_id or given.event_type) and hidden_labels(pipeline.settings).event_type:
        context = context | {"eventType": MASKED}
    stored_context = policy.describe(context["headers"].items(), context["query"].items(), context["eventType"])[1]
    webhook = Webhook(given.job_id or new_id(), payload, stored_context)
    async with services.sandbox.slot(services.pipeline_id, len(webhook.body.data)):
        outcome = await services.sandbox.process(plan, webhook)
    source = DeliverySource(webhook, outcome.result or outcome.payload)
    trial = await try_subscribers(
        services.sandbox, services.pipeline_id, source, outcome.recipients, enabled, has_secrets=bool(plan.chain.masks)
    )
    body = None if outcome.stop else source.result or webhook.body
    view = _view(plan, outcome, trial, enabled, has_pipeline=bool(services.pipeline_id)).model_copy(
        update={
            "note": " ".join(filter(None, [note, None if trial.is_complete else TOO_MANY])) or None,
            "content_type": body.content_type if body else None,
        }
    )
    show = shown_result if plan.chain.template else shown_json
    result = (await show(services.bodies, body))[1] if body else "null"
    return WithRawJson(
        view, {"result": result, "subscriberResults": await shown_results(services.bodies, trial.entries)}
    )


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


async def _given(
    services: DryRunServices, request_text: str, given: DryRun, labeller: Labeller
) -> tuple[Body, _Context]:
    start, end = find_spans(request_text, frozenset(["payload"]))[-1]
    body = Body.of_json(text := request_text[start:end])
    headers = {name.lower(): value for name, value in given.headers.items()}
    labels = await asyncio.to_thread(labeller.labels, headers, given.query.items(), body.data, text)
    if isinstance(labels, LabelEvaluation):
        labels = await evaluate_labels(labels, services.sandbox, services.pipeline_id)
    event_type = given.event_type or labels.event_type
    return body, {"headers": given.headers, "query": given.query, "eventType": event_type}
