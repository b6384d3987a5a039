"""Says why a job, or some of its deliveries, ended without a request."""

from __future__ import annotations

from shared.actions.base import Stop
from shared.actions.plan import Plan
from shared.actions.process import Outcome
from shared.model.causes import action_in, storable_cause

EACH_HAS_ITS_REASON = "No subscriber was to get it. Each has its own reason."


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
    return (None, stop._replace(cause=storable_cause(stop.cause or ""))), *outcome.undelivered


def plain_cause(plan: Plan, stop: Stop) -> str:
    """Names the action that ended a job, and leaves out its message, which may quote the payload."""
    name, verb = action_in(stop.cause or ""), "failed" if stop.status == "failed" else "ended the job"
    is_known = not plan.error and any(name == each for each, _ in plan.chain.steps)
    return f"The action {name} {verb}." if is_known else f"The actions {verb}."
