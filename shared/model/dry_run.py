"""A trial of a pipeline's actions, and its result."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from shared.model.action import MAX_ACTIONS, Action
from shared.model.base import Id, Model
from shared.model.job import SubscriberResult
from shared.model.source import Source


class DryRun(Model):
    """Give a `payload` or a `jobId`."""

    payload: Any = None
    """The body to try."""
    job_id: Id | None = None
    """A stored job to try, in place of `payload`."""
    actions: list[Action] | None = Field(None, max_length=MAX_ACTIONS)
    """The actions to try, in place of the pipeline's own."""
    subscriber_actions: list[Action] | None = Field(None, max_length=MAX_ACTIONS)
    """Tried after the pipeline's actions, as those of one subscriber in place of all."""
    source: Source | None = None
    """Instead of the pipeline's own, to find the event type. No signature is checked, so the secret may be `***`."""
    headers: dict[str, str] = {}
    """The webhook's headers, with `payload`."""
    query: dict[str, str] = {}
    """The webhook's query, with `payload`."""
    event_type: str | None = None
    """The webhook's event type, with `payload`."""


class Recipient(Model):
    id: str
    name: str | None
    url: str
    """Its display URL."""
    elements: list[int] | None
    """The indexes of the elements that its `when` keeps, if that is only a part of an array."""


class TriedActions(SubscriberResult):
    status: Literal["completed", "failed", "filtered"]
    error: str | None
    reason: str | None


class DryRunResult(Model):
    status: Literal["completed", "failed", "filtered"]
    error: str | None
    reason: str | None
    """Why nothing would be sent."""
    note: str | None
    """How the stored job differs from the webhook that was sent."""
    content_type: str | None
    subscribers: list[Recipient]
    result: Any = None
    subscriber_results: list[TriedActions] = []
    """One for each distinct list of actions that a subscriber who wants the webhook has, up to 20."""
