"""Says why a delivery waits, or why there is none. The reason is not stored: it follows from the subscriber."""

from __future__ import annotations

from datetime import UTC, datetime

from shared.actions.routing import indexes_in
from shared.model.job import Delivery, Skipped, Waiting
from shared.model.subscriber import SubscriberSettings
from shared.store.database import Row


def delivery_of(row: Row) -> Delivery:
    return Delivery(
        subscriber_id=row["subscriber_id"],
        subscriber_name=row["name"],
        subscriber_url=row["display_url"],
        status=row["status"],
        attempts=row["attempts"],
        error=row["error"],
        reason=row["reason"],
        elements=row["elements"] and indexes_in(row["elements"]),
        waiting=_waiting(row) if row["status"] in ("queued", "retrying", "held") else None,
    )


def skipped_of(row: Row, stop: str | None) -> Skipped:
    """`stop` says why the job went to nobody, if its actions ended it."""
    if stop:
        reason = stop
    elif row["added_later"]:
        reason = "It was added after this job was accepted."
    elif row["when_changed"] or not (when := SubscriberSettings.model_validate_json(row["settings"]).when):
        reason = "Its `when` did not hold. It has been edited since."
    else:
        reason = f"Its `when` did not hold: {when}"
    return Skipped(
        subscriber_id=row["id"], subscriber_name=row["name"], subscriber_url=row["display_url"], reason=reason
    )


def _waiting(row: Row) -> Waiting:
    if row["paused"]:
        return Waiting(reason="paused", message="The subscriber is paused. Resume it to send this.", until=None)
    if row["status"] == "retrying":
        return Waiting(reason="retry", message="The last attempt failed, and will be retried.", until=row["due_at"])
    if row["status"] == "queued":
        return Waiting(reason="queued", message="In the queue, waiting for a notifier.", until=None)
    if row["down_since"]:
        message = f"The subscriber is down ({row['cause']}). One delivery is tried at a time until it answers."
        return Waiting(reason="down", message=message, until=row["probe_at"])
    if row["behind"]:
        return Waiting(reason="ordered", message="An earlier delivery to this subscriber is not over.", until=None)
    if rate := row["rate_per_second"]:
        until = max(row["next_slot_at"] or datetime.now(UTC), datetime.now(UTC))
        return Waiting(reason="rateLimit", message=f"The subscriber takes {rate:g} a second.", until=until)
    if most := row["max_concurrency"]:
        return Waiting(reason="maxConcurrency", message=f"The subscriber takes {most} at a time.", until=None)
    if row["replayed"]:
        return Waiting(reason="replay", message="Replayed, and going out at the subscriber's pace.", until=None)
    return Waiting(reason="busy", message="The subscriber has not answered earlier requests yet.", until=None)
