"""Runs a plan on one webhook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from shared.actions.base import Draft, Step, Stop
from shared.actions.filter import Filter
from shared.actions.mask import MASKED, Mask
from shared.actions.masked_values import (
    apply_masks,
    mask_moved_values,
    parts_of,
    values_hidden_by,
    with_values_replaced,
)
from shared.actions.plan import Chain, Plan, Steps
from shared.actions.route import Route
from shared.actions.routing import MatchedSubscriber, route
from shared.body.reading import Body, Reading, is_labelled_json, read
from shared.body.spans import keep_elements
from shared.body.syntax import Unreadable
from shared.expressions.conditions import kept_elements
from shared.expressions.work_limit import ExpressionFailed, NeedsSandbox

EACH_HAS_ITS_REASON = "No subscriber was to get it. Each has its own reason."
_MAX_CAUSE_CHARS = 20_000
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


class Run(NamedTuple):
    stop: Stop | None
    moved_values: set[str]
    """Masked values that may stand in the payload under other names."""
    found_all: bool
    """False if an action that moves values failed, so that some are unknown."""
    has_masked: bool
    """Whether a mask found one of its fields."""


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
        trace = None if chain.has_plugin else partial(moved_values_in, [chain.steps], webhook)
        masked, is_free = mask_moved_values(reading.text, webhook.context, run.moved_values, chain.masks, trace)
        if chain.masks_after_template and run.moved_values and not run.stop:
            draft = Draft(webhook.job_id, reading.text, webhook.context, True)
            if not rerun(chain, replace(draft), draft, [chain.from_template]):
                run = run._replace(stop=Stop("failed", _WRITES_MASKED_VALUE))
        is_safe = is_free and run.found_all
        withheld: bool | None = not is_safe or bool(run.stop and run.stop.status == "failed")
    else:
        masked = draft.text if len(chain.masks) == len(chain.steps) else apply_masks(chain.masks, reading.text)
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


def endings(plan: Plan, outcome: Outcome) -> tuple[tuple[str | None, Stop], ...]:
    """Returns the deliveries that end without a request, by subscriber id. The id None stands for the whole job."""
    if outcome.stop:
        return ((None, outcome.stop),)
    if outcome.recipients or any(stop.status == "failed" for _, stop in outcome.undelivered):
        return outcome.undelivered
    if plan.is_deleted:
        stop = Stop("cancelled", "The pipeline was deleted.")
    elif not plan.routes:
        stop = Stop("filtered", "The pipeline had no subscribers.")
    elif outcome.undelivered:
        stop = Stop("filtered", EACH_HAS_ITS_REASON)
    elif plan.has_event_types:
        conditions = "`eventTypes` or its `when`" if plan.has_when else "`eventTypes`"
        stop = Stop("filtered", f"No subscriber wanted it: each excluded it by its {conditions}.")
    elif len(plan.routes) == 1:
        stop = Stop("filtered", f"No subscriber wanted it: the condition {plan.routes[0].when} did not hold.")
    else:
        stop = Stop("filtered", "No subscriber wanted it: no `when` held.")
    return (None, stop._replace(cause=_storable(stop.cause or ""))), *outcome.undelivered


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


def plain_cause(plan: Plan, stop: Stop) -> str:
    """Names the action that ended a job, and leaves out its message, which may quote the payload."""
    name, verb = (stop.cause or "").partition(": ")[0], "failed" if stop.status == "failed" else "ended the job"
    is_known = not plan.error and any(name == each for each, _ in plan.chain.steps)
    return f"The action {name} {verb}." if is_known else f"The actions {verb}."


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


def run_steps(steps: Iterable[tuple[str, Step]], draft: Draft, *, follows_values: bool) -> Run:
    """Applies the steps in order. With `follows_values`, those after a stop run too, to find the values to mask."""
    stop, values, found_all, moved, has_masked = None, set[str](), True, False, False
    for name, step in steps:
        if moved and isinstance(step, Mask):
            values |= values_hidden_by(step, draft.text)
        moved |= follows_values and step.effect == "rebuilds"
        text = apply_step(step, draft)
        if isinstance(text, str):
            # An earlier run of the actions may have masked the field already.
            has_masked |= isinstance(step, Mask) and (text != draft.text or (MASKED in text and bool(step.edits(text))))
            draft.rewrite(text)
            continue
        found_all &= step.effect != "rebuilds"
        stop = stop or Stop(text.status, text.cause and _storable(f"{name}: {text.cause}"))
        if not follows_values:
            break
    return Run(stop, values, found_all, has_masked)


def rerun(chain: Chain, original: Draft, masked: Draft, tails: Sequence[Steps] = ()) -> bool:
    """Runs the actions on both drafts, and returns whether they all succeeded.

    A filter decides by the original, so that both drafts keep the same elements of an array.

    A tail is a template and the actions after it. The values that its masks hide are also masked in the template's
    input, since the template may write them into other text too.
    """
    first_template = chain.from_template[0][1] if tails and chain.from_template else None
    for _, step in chain.steps:
        if step is first_template:
            _mask_template_input(masked, tails)
        try:
            kept = isinstance(step, Filter) and kept_elements(step.when, original.scope)
        except ExpressionFailed:
            return False
        for draft in (original, masked):
            if isinstance(kept, list):
                draft.rewrite(keep_elements(draft.text, kept))
            elif step.effect != "checks":
                if not isinstance(text := apply_step(step, draft), str):
                    return False
                draft.rewrite(text)
    return True


def _mask_template_input(draft: Draft, tails: Sequence[Steps]) -> None:
    def trace(text: str, context: str = draft.context) -> set[str]:
        return moved_values_in(tails, Webhook(draft.job_id, Body(b"", None), context), text)

    if not (hidden := trace(draft.text)):
        return
    parts = dict.fromkeys(parts_of(hidden, (draft.text, draft.context), trace), MASKED)
    text = mask_moved_values(draft.text, draft.context, hidden, [], trace)[0]
    draft.rewrite(with_values_replaced(text, parts), with_values_replaced(draft.context, parts))


def moved_values_in(chains: Iterable[Steps], webhook: Webhook, payload: str) -> set[str]:
    """Returns the values that the chains move into masked fields, if the webhook has this payload."""
    runs = (
        run_steps(steps, Draft(webhook.job_id, payload, webhook.context, True), follows_values=True) for steps in chains
    )
    return set[str]().union(*(run.moved_values for run in runs))


def apply_step(step: Step, draft: Draft) -> str | Stop:
    try:
        return step.apply(draft)
    except (ExpressionFailed, Unreadable) as error:
        return Stop("failed", str(error))
    except NeedsSandbox:
        raise
    except Exception as error:  # The error's message is left out: it might quote a masked value.
        return Stop("failed", f"the action raised {type(error).__name__}")


def _storable(cause: str) -> str:
    return cause[:_MAX_CAUSE_CHARS].replace("\0", "\\0").encode(errors="backslashreplace").decode()
