"""The answers to requests that were not refused."""

from __future__ import annotations

from typing import Literal

from shared.body.reading import JSON
from shared.body.syntax import is_json
from shared.model.base import Model
from shared.model.respond import DEFAULT_STATUS, STATUSES_WITHOUT_BODY, Respond
from shared.providers import Incoming, Preset, Reply


class Receipt(Model):
    success: Literal[True] = True
    status: Literal["accepted"] = "accepted"
    message: str = "Webhook received and queued"
    job_id: str
    duplicate: bool = False
    """Present if the webhook repeats an earlier one, whose job this is."""


PROBE_REPLY = Reply(200, JSON, b'{"success":true,"status":"ready","message":"POST webhooks to this URL"}')

_RECEIPT = Receipt(job_id="%b").model_dump_json(exclude={"duplicate"}).encode()
_REPEAT_RECEIPT = Receipt(job_id="%b", duplicate=True).model_dump_json().encode()
# Users' text is served from the dashboard's origin, where a script in it could read the visitor's key.
INERT_HEADERS = (("Content-Security-Policy", "default-src 'none'; sandbox"), ("X-Content-Type-Options", "nosniff"))


class Answers:
    """A pipeline's `respond` overrides the answer that its provider's preset gives."""

    __slots__ = ("_own", "_preset", "_status")

    def __init__(self, preset: Preset, respond: Respond | None) -> None:
        self._preset, self._status = preset, None if respond is None else respond.status or DEFAULT_STATUS
        self._own: Reply | None = None
        if respond and self._status and (respond.body is not None or self._status in STATUSES_WITHOUT_BODY):
            body = respond.body or ""
            is_object = body.lstrip().startswith(("{", "[")) and is_json(body)
            content_type = respond.content_type or (JSON if is_object else "text/plain; charset=utf-8")
            self._own = Reply(self._status, content_type, body.encode())

    def accepted(self, job_id: str, incoming: Incoming, *, is_repeat: bool) -> Reply:
        if own := self._own:
            return Reply(own.status, own.content_type, own.body, (("Fanpost-Job-Id", job_id), *INERT_HEADERS))
        if isinstance(wanted := self._preset.success(job_id, incoming), Reply):
            return Reply(self._status, wanted.content_type, wanted.body, wanted.headers) if self._status else wanted
        return Reply(self._status or wanted, JSON, (_REPEAT_RECEIPT if is_repeat else _RECEIPT) % job_id.encode())
