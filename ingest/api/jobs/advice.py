"""What would put a job right, from the cause of each thing that is wrong with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from shared.actions.mask import MASKED
from shared.actions.subscriber_actions import ACTIONS_FAILED
from shared.body.reading import Body
from shared.jobs.visibility import StoredJob
from shared.model.job import Advice, AdviceAction, Delivery

_MOST_ADVICE = 6
_NEEDS_NO_ADVICE = ("queued", "actions", "busy", "replay", "edit", "rateLimit", "maxConcurrency")
_VALUES_GONE = " Its masked values are gone, so a replay does not help if an action needs one of those."


def advice_for(
    job: StoredJob, payload: Body | None, deliveries: Sequence[Delivery], skipped_count: int
) -> list[Advice]:
    """`payload` is the body as the caller may see it."""
    if job.bodies.is_dropped:
        message = "This job's bodies were dropped, so it cannot be sent again. Its sender has to send it anew."
        return [Advice(message=message, actions=[])] if job.summary.status in ("failed", "cancelled") else []
    if job.pipeline.deleted:
        message = "The pipeline was deleted, so this job cannot be sent. Download it to send it elsewhere."
        return [] if job.summary.status == "completed" else [Advice(message=message, actions=[])]
    if job.stage == "stopped":
        return [_for_stopped(job, payload)]
    if job.summary.status == "filtered" and not deliveries:
        if skipped_count:
            message = "No subscriber got this job. Replay it to send it to those that want it now."
            return [Advice(message=message, actions=["replayAll"])]
        return [
            Advice(message="The pipeline has no subscribers. Add one, and replay the job.", actions=["addSubscriber"])
        ]
    return list(islice(_for_each(deliveries), _MOST_ADVICE))


def _for_stopped(job: StoredJob, payload: Body | None) -> Advice:
    caveat = _VALUES_GONE if payload and MASKED.encode() in payload.data else ""
    if job.summary.status == "failed":
        message = (
            "An action failed, so nothing was sent. If the webhook is as it should be, change the actions and "
            "replay it. Otherwise its sender has to send a correct one."
        )
        return Advice(message=message + caveat, actions=["editPipeline", "replay"])
    message = "A filter ended this job. If it should have passed, change the filter and replay it."
    return Advice(message=message + caveat, actions=["editPipeline", "replayAll"])


def _for_each(deliveries: Sequence[Delivery]) -> Iterator[Advice]:
    for delivery in sorted(deliveries, key=lambda each: each.status != "failed"):
        if found := _for_waiting(delivery) if delivery.waiting else _for_ended(delivery):
            blocked_by = delivery.waiting and delivery.waiting.blocked_by
            yield Advice(message=found[0], actions=found[1], subscriber_id=delivery.subscriber_id, job_id=blocked_by)


def _name(delivery: Delivery) -> str:
    return delivery.subscriber_name or delivery.subscriber_url


def _for_waiting(delivery: Delivery) -> tuple[str, list[AdviceAction]] | None:
    name, reason = _name(delivery), delivery.waiting and delivery.waiting.reason
    if reason in _NEEDS_NO_ADVICE:
        return None
    if reason == "paused":
        return f"{name} is paused. Resume it to send what waits.", ["resume"]
    if reason == "pull":
        return f"{name} has yet to pull this job. If that takes too long, see that its client runs.", ["cancel"]
    if reason == "ordered":
        return f"{name} gets its webhooks in order, and an earlier one has not ended.", ["openJob"]
    if reason == "retryAfter":
        return f"{name} asked for no requests for a while. A retry overrules that.", ["retry", "cancel"]
    cause = "is down" if reason == "down" else f"did not take the last attempt ({delivery.error})"
    message = f"{name} {cause}. Correct its settings if they are wrong, or retry once it is repaired."
    return message, ["editSubscriber", "retry", "cancel"]


def _for_ended(delivery: Delivery) -> tuple[str, list[AdviceAction]] | None:
    name, error = _name(delivery), delivery.error or ""
    if delivery.status in ("succeeded", "sending"):
        return None
    if delivery.subscriber_status == "deleted":
        return f"{name} was deleted, so it cannot get this job.", []
    if delivery.subscriber_status == "disabled":
        if error.startswith("HTTP 410"):
            message = f"{name} answered 410 Gone, which disabled it. Correct its URL, enable it, and then replay."
            return message, ["editSubscriber", "enable"]
        return f"{name} is disabled. Enable it, and then replay.", ["enable"]
    if delivery.status == "filtered":
        if not (delivery.reason or "").startswith("when:"):
            return None
        return f"The `when` of {name} could not be evaluated. Correct it, and replay.", ["editSubscriber", "replay"]
    if error.startswith(ACTIONS_FAILED):
        return f"The actions of {name} failed. Correct them, and replay.", ["editSubscriber", "replay"]
    if delivery.status == "cancelled" or not delivery.attempts:
        return f"This job did not go to {name}. Replay it to send it now.", ["replay"]
    if error.startswith("Not sent"):
        return f"The stored result cannot go to {name}. Reprocess the job to make a new one.", ["reprocess"]
    return f"{name} did not take this job ({error}). Replay it once that is put right.", ["editSubscriber", "replay"]
