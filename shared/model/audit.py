"""The audit log."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from shared.enums import AuditAction
from shared.model.base import Id, Model
from shared.model.filters import Page, Period, Text


class AuditEntry(Model):
    id: str
    at: datetime
    key_id: str | None
    key_name: str
    remote_address: str | None
    """Behind a proxy, this is the proxy's."""
    action: str
    """The kind of the target, a dot, and what was done, as in `subscriber.update`."""
    target: str
    """The id of the pipeline, subscriber, job, operation or key."""
    target_name: str | None
    """Its name at the time. A subscriber's includes its host."""
    pipeline_id: str | None
    pipeline_name: str | None
    changes: dict[str, dict[str, Any]]
    """`{from, to}` for each setting that changed. A secret reads as `***`, and a URL as its host."""
    certificates: dict[str, dict[str, str | None]]
    """The `changes` that hold PEM text, with each certificate's subject, expiry and fingerprint in its place."""
    details: dict[str, Any]
    """For a bulk call: its filters and options, its `count` and its `operationId`. A search text reads as `***`."""


class AuditPage(Page, Period):
    pipeline_id: Id | None = None
    """Only the entries about this pipeline and what belongs to it."""
    target: Id | None = None
    """Only the entries about this pipeline, subscriber, job, operation or key."""
    key_name: Text | None = None
    """Only what the keys with this name did."""
    action: AuditAction | None = None
    """Only the entries with this action."""
    cursor: Id | None = None
    """The `nextCursor` of the page before."""
