"""Slack sends events as JSON, and slash commands and interactions as forms."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from shared.providers.form_fields import form_fields
from shared.providers.hmac_preset import HmacPreset, Signing
from shared.providers.json_fields import JSON_OBJECT, JsonFields
from shared.providers.preset import MAX_HANDSHAKE_BYTES, Incoming, Reply, acknowledgement
from shared.providers.scheme import Scheme


class _Envelope(msgspec.Struct):
    type: str | None = None
    challenge: str | None = None


_ENVELOPE = JsonFields(_Envelope)


class Slack(HmacPreset):
    name = "slack"
    title = "Slack"
    answer_timeout_s = 3
    scheme = Scheme(
        "X-Slack-Signature", "v0:{timestamp}:{body}", prefix="v0=", timestamp_header="X-Slack-Request-Timestamp"
    )
    signing = Signing()
    id_paths = ("event_id",)
    event_paths = ("event.type", "type", "command", "payload.type")

    def verify(self, incoming: Incoming) -> None:
        # Slack's own framework answers this probe before it looks for a signature. It never becomes a job.
        if not _is_ssl_check(incoming):
            super().verify(incoming)

    def handshake(self, incoming: Incoming) -> Reply | None:
        if _is_ssl_check(incoming):
            return Reply(200, "text/plain", b"")
        if incoming.is_post_or_put and len(incoming.body) <= MAX_HANDSHAKE_BYTES:
            envelope = _ENVELOPE.read(incoming.body)
            if envelope.type == "url_verification" and envelope.challenge is not None:
                return Reply(200, "application/json", msgspec.json.encode({"challenge": envelope.challenge}))
        return None

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        # Slack ignores the answer to an event, but takes any other as a message for the user.
        if incoming is not None and JSON_OBJECT.match(incoming.body):
            return 200
        return acknowledgement(job_id, "text/plain", b"")

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        if JSON_OBJECT.match(body):
            return super()._identify(headers, body)
        form = form_fields(body)
        return None, form.get("command") or _ENVELOPE.read(form.get("payload", "").encode()).type


def _is_ssl_check(incoming: Incoming) -> bool:
    body = incoming.body
    is_small_form = len(body) <= MAX_HANDSHAKE_BYTES and not JSON_OBJECT.match(body) and not incoming.is_compressed
    return is_small_form and b"ssl_check=1" in body.split(b"&")
