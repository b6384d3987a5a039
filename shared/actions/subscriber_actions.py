"""Runs a subscriber's own actions on what the pipeline's have made.

They work like a second pipeline whose payload is the first one's result. That payload is never stored masked, since
other subscribers get it whole.
"""

from __future__ import annotations

from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

from shared.actions.base import Draft, Stop
from shared.actions.delivery_body import CANNOT_BE_REMADE, DeliverySource
from shared.actions.late_masks import LateMasks, mask_context, without_hidden_event_type
from shared.actions.mask import mask_of
from shared.actions.masked_values import apply_masks
from shared.actions.plan import Chain, Plan
from shared.actions.process import Webhook, process
from shared.actions.steps import rerun
from shared.body.reading import Body
from shared.body.syntax import Unreadable
from shared.body.values import dump, parse

ACTIONS_FAILED = "Its actions failed: "


class ActionsResult(NamedTuple):
    input_hash: str
    body: Body | None
    """None if the actions left the body as it was."""


def failed(cause: str | None) -> Stop:
    return Stop("failed", f"{ACTIONS_FAILED}{cause}")


def run_actions(plan: Plan, source: DeliverySource) -> ActionsResult | Stop:
    if isinstance(given := source.outgoing(), str):
        return failed(given)
    outcome = process(plan, _as_seen_by(plan.chain, given))
    if stop := outcome.stop:
        return failed(stop.cause) if stop.status == "failed" else stop
    body = outcome.result or outcome.payload
    return ActionsResult(_input_hash(given), None if body == given.body else body)


class ActionsRun(NamedTuple):
    """What is known of the actions that a subscriber had for one job. It is plain data, for the sandbox."""

    plan: Plan | None
    """The actions that ran, if any did."""
    input_hash: str | None
    body_hash: str | None
    late_masks: LateMasks | None
    """The subscriber's masks that were not among those actions."""
    masked_fields: tuple[str, ...]
    """The fields of every mask that it has had since the job was accepted. They cover the headers and the query."""


def body_to_send(source: DeliverySource, run: ActionsRun | None, stored: Body | None) -> Body | str:
    """Returns the body, or why nothing can be sent. `stored` is the result of the subscriber's actions."""
    if isinstance(given := source.outgoing(), str):
        return given
    if not run:
        return given.body
    if run.plan:
        is_outdated = _input_hash(given) != run.input_hash
        given = _as_seen_by(run.plan.chain, given)
        if is_outdated and not (stored := _remade(run.plan.chain, source, given)):
            return CANNOT_BE_REMADE
    masked = DeliverySource(given, stored, run.late_masks).outgoing()
    return masked if isinstance(masked, str) else masked.body


def _remade(chain: Chain, source: DeliverySource, masked: Webhook) -> Body | None:
    """Runs the actions again, on an input that a later mask, a new `when` or reprocessing has changed."""
    if chain.has_plugin or isinstance(original := source._replace(masks=None).outgoing(), str):
        return None
    try:
        before, after = (
            Draft(each.job_id, chain.read(each.body).text if chain.reads_body else "null", each.context, True)
            for each in (_as_seen_by(chain, original), masked)
        )
    except Unreadable:
        return None
    unchanged = replace(after)
    if not rerun(chain, before, after, [chain.from_template] if chain.masks_after_template else ()):
        return None
    is_same = after.text == unchanged.text and not chain.template
    return masked.body if is_same else chain.result_of(after.text, masked.body)


def _as_seen_by(chain: Chain, webhook: Webhook) -> Webhook:
    """Masks the headers, the query and the event type, as ingest does for a pipeline's masks."""
    if not chain.masks:
        return webhook
    context = mask_context(mask_of(tuple(field for mask in chain.masks for field in mask.fields)), webhook.context)
    if chain.reads_event_type:
        try:
            text = chain.read(webhook.body).text
        except Unreadable:  # The actions then fail for the same reason.
            return webhook
        context = without_hidden_event_type(webhook, context, text, apply_masks(chain.masks, text))
    return webhook._replace(context=context)


def _input_hash(webhook: Webhook) -> str:
    return hash_of(webhook.body, dump(parse(webhook.context)))


def hash_of(body: Body, context: str = "") -> str:
    hashed = blake2b(ascii((body.content_type, context)).encode(), digest_size=16)
    hashed.update(body.data)
    return hashed.hexdigest()
