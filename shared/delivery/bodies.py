"""A body as it goes out, with the headers and the query that go with it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from shared.actions.action_history import ActionHistory
from shared.actions.mask import Mask, mask_of
from shared.actions.subscriber_actions import ActionsRun
from shared.delivery.policy.attempts import AttemptResult
from shared.model.queries import QUERY_ENTRY, edited_query
from shared.store.delivering.subscriber_results import ResultRow
from shared.store.history.payloads import OutgoingRow


class NotSendable(Exception):
    """The body cannot be sent to this subscriber. The message says why, for the attempt log."""

    def result(self, now: float) -> AttemptResult:
        return AttemptResult("rejected", now, 0, f"Not sent: {self}")


class BodyGone(Exception):
    """The job was erased after its delivery was claimed, or the delivery was cancelled and the bodies then dropped."""


@dataclass(slots=True, weakref_slot=True)
class OutgoingBody:
    job_id: str
    headers: dict[str, str]
    """Its content type, and the sender's headers that are passed on."""
    size_bytes: int
    pipeline_version: int
    split_version: int | None
    data: bytes | None = field(repr=False)
    """None for a large body, which `BodyCache.with_data` completes."""
    query: str = ""
    """The sender's, if it is passed on."""
    run: ActionsRun | None = None
    """Set for a subscriber that has had actions of its own. The other fields are then those of its result."""
    traceparent: str | None = None
    """Of the span in which the job was received."""

    @classmethod
    def of(cls, row: OutgoingRow) -> OutgoingBody:
        headers = msgspec.json.decode(row.forwarded_headers) if row.forwarded_headers else {}
        if row.content_type:
            headers["content-type"] = row.content_type
        query = headers.pop(QUERY_ENTRY, "")
        return cls(
            row.job_id,
            headers,
            row.size_bytes,
            row.pipeline_version,
            row.split_version,
            row.data,
            query,
            None,
            row.traceparent,
        )

    def masked_by(self, mask: Mask) -> OutgoingBody:
        """Masks the headers and the query. The content type describes the body, and stays."""
        headers = {
            name: value if name == "content-type" else mask.mask_text("headers", name, value)
            for name, value in self.headers.items()
        }
        return replace(self, headers=headers, query=edited_query(self.query, partial(mask.mask_text, "query")))

    def with_body(self, data: bytes | None, content_type: str | None) -> OutgoingBody:
        return replace(self, data=data, headers=self.headers | ({"content-type": content_type} if content_type else {}))

    def for_subscriber(self, history: ActionHistory, row: ResultRow) -> OutgoingBody:
        run = history.subscriber_run(self.pipeline_version, row.actions_version, row.input_hash, row.body_hash)
        body = replace(self.masked_by(mask_of(run.masked_fields)) if run.masked_fields else self, run=run)
        if row.size_bytes is None:
            return body
        return replace(body.with_body(row.data, row.content_type), size_bytes=row.size_bytes)
