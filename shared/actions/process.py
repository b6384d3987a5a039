"""Runs a plan on one webhook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from shared.actions.base import Draft, Stop
from shared.actions.masked_values import (
    apply_masks,
    mask_moved_values,
)
from shared.actions.plan import Plan
from shared.actions.route import Route
from shared.actions.routing import MatchedSubscriber, route
from shared.actions.steps import moved_values_in, rerun, run_steps
from shared.body.reading import Body, Reading, is_labelled_json, read
from shared.body.syntax import Unreadable

_NOTHING_MASKED = (
    "The payload is withheld, and the pipeline's masks hide nothing in it, so nothing was sent. "
    "Mask what is secret in it, and replay it again."
)
_WRITES_MASKED_VALUE = "template: it fails once the values that a later mask hides are masked. Put that mask first."


class Webhook(NamedTuple):
    job_id: str
    body: Body
    context: str
    """JSON: {headers, query, eventType}."""
    hides_event_type: bool = False
    """For a stored job: whether a later mask covers the field that its event type came from."""


class Outcome(NamedTuple):
    stop: Stop | None = None
    """Set if an action ended the job."""
    payload: Body | None = None
    """The payload with its secrets masked, to be stored in place of the original."""
    withheld: bool | None = None
    """Whether the payload may still hold values that a mask is meant to hide. None leaves that as it was."""
    result: Body | None = None
    """The body that subscribers get, or None if they get the stored payload."""
    recipients: tuple[MatchedSubscriber, ...] = ()
    undelivered: tuple[tuple[str, Stop], ...] = ()
    """The subscribers whose deliveries end without a request, each with the cause."""


def process(plan: Plan, webhook: Webhook) -> Outcome:
    if plan.error:
        return Outcome(Stop("failed", plan.error))
    chain = plan.chain
    try:
        reading = chain.read(webhook.body) if plan.reads_body else Reading("null", webhook.body)
    except Unreadable as error:
        # Ingest accepted this body under earlier settings, which could take it.
        return failure(plan, webhook, str(error))
    draft = Draft(webhook.job_id, reading.text, webhook.context, plan.has_secrets or bool(chain.masks))
    run = run_steps(chain.steps, draft, follows_values=chain.masks_moved_values)

    if chain.masks_moved_values:
        trace = None if chain.has_plugin else partial(moved_values_in, [chain.steps], webhook.job_id, webhook.context)
        masked, is_free = mask_moved_values(reading.text, webhook.context, run.moved_values, chain.masks, trace)
        if chain.masks_after_template and run.moved_values and not run.stop:
            draft = Draft(webhook.job_id, reading.text, webhook.context, True)
            if not rerun(chain, replace(draft), draft, [chain.from_template]):
                run = run._replace(stop=Stop("failed", _WRITES_MASKED_VALUE))
        is_safe = is_free and run.found_all
        withheld: bool | None = not is_safe or bool(run.stop and run.stop.status == "failed")
    else:
        masked = apply_masks(chain.masks[run.first_masks :], run.after_first_masks)
        withheld = False if masked != reading.text and not run.stop else None
    if plan.must_mask and not (run.stop or run.has_masked):
        return Outcome(Stop("failed", _NOTHING_MASKED))
    payload = None if masked == reading.text else webhook.body.with_json(masked)
    if run.stop:
        return Outcome(run.stop, payload, None if plan.must_mask else withheld)
    return _routed(plan, webhook, reading, draft, masked, Outcome(None, payload, withheld))


def _routed(plan: Plan, webhook: Webhook, reading: Reading, draft: Draft, masked: str, outcome: Outcome) -> Outcome:
    """Adds the result and the recipients to the outcome of actions that succeeded. `masked` is the payload's text."""
    chain, payload, withheld = plan.chain, outcome.payload, outcome.withheld
    is_text = bool(chain.template and not chain.template.is_json)
    if chain.template:
        result = chain.result_of(draft.text, webhook.body)
        if is_text:  # Such a result has no fields, so conditions see the payload, unless that is withheld.
            draft.rewrite("null" if withheld else masked)
    elif payload and draft.text == masked:
        result = payload
    elif draft.text == reading.text:
        result = reading.untouched
    else:
        result = chain.result_of(draft.text, webhook.body)
    stored = payload or webhook.body
    routing = route(plan.index.find(draft), reading.text, draft, is_divisible=not is_text)
    return Outcome(None, payload, withheld, None if result == stored else result, *routing)


def failure(plan: Plan, webhook: Webhook, cause: str) -> Outcome:
    """Returns the outcome of a job whose actions could not finish. The masks are still applied to its payload."""
    stop, chain = Stop("failed", cause), plan.chain
    if not chain.masks:
        return Outcome(stop)
    try:
        text = chain.read(webhook.body).text
    except Unreadable:
        return Outcome(stop)
    masked = apply_masks(chain.masks, text)
    return Outcome(stop, None if masked == text else webhook.body.with_json(masked), chain.masks_moved_values or None)


def route_stored(routes: Sequence[Route], webhook: Webhook, result: Body | None) -> tuple[MatchedSubscriber, ...]:
    """Returns the subscribers whose conditions match a job that has been through the actions, with their order keys."""
    is_text = bool(result and result != webhook.body and not is_labelled_json(result))
    try:
        payload = read(webhook.body).text if any(each.reads_body for each in routes) else "null"
        text = read(result).text if result and not is_text and payload != "null" else payload
    except Unreadable:
        payload = text = "null"
        routes = [each for each in routes if not each._replace(order_key=None).reads_body]
    draft = Draft(webhook.job_id, text, webhook.context, False)
    return route(routes, payload, draft, is_divisible=not is_text).recipients
