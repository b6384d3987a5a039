"""Slack sends events as JSON, and slash commands and interactions as forms."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec

from shared.providers.fields import MAX_HANDSHAKE_BYTES, JsonFields, form_fields
from shared.providers.preset import Incoming, Preset, Reply, SourceSettings, acknowledgement
from shared.providers.signature import Keys, Timestamp, required

_HEADER = "X-Slack-Signature"
_JSON_OBJECT = re.compile(rb"\s{0,100}\{")


class _Event(msgspec.Struct):
    type: str | None = None


class _Envelope(msgspec.Struct):
    type: str | None = None
    event_id: str | None = None
    event: _Event | None = None
    challenge: str | None = None


_ENVELOPE = JsonFields(_Envelope)


class Slack(Preset):
    name = "slack"
    title = "Slack"
    optional_settings = ("tolerance_seconds",)
    credential_headers = frozenset({"x-slack-signature"})
    id_fields = ("event_id",)
    event_fields = ("event.type", "type", "command", "payload.type")

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._keys = Keys(source.secrets, prefix="v0=")

    def verify(self, incoming: Incoming) -> None:
        # Slack's own framework answers this probe before it looks for a signature. It never becomes a job.
        if _is_ssl_check(incoming.body):
            return
        offer = required(incoming.headers, _HEADER)
        timestamp = Timestamp.read(incoming.headers, "X-Slack-Request-Timestamp")
        self._keys.check(_HEADER, (offer,), b"v0:%b:" % timestamp.digits, incoming.body)
        timestamp.check_age(incoming.now_s, self._source)

    def handshake(self, incoming: Incoming) -> Reply | None:
        if _is_ssl_check(incoming.body):
            return Reply(200, "text/plain", b"")
        if incoming.method in {"POST", "PUT"} and len(incoming.body) <= MAX_HANDSHAKE_BYTES:
            envelope = _ENVELOPE.read(incoming.body)
            if envelope.type == "url_verification" and envelope.challenge is not None:
                return Reply(200, "application/json", msgspec.json.encode({"challenge": envelope.challenge}))
        return None

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        # Slack ignores the answer to an event, but takes any other as a message for the user.
        if incoming is not None and _JSON_OBJECT.match(incoming.body):
            return 200
        return acknowledgement(job_id, "text/plain", b"")

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        if _JSON_OBJECT.match(body):
            envelope = _ENVELOPE.read(body)
            return envelope.event_id, (envelope.event and envelope.event.type) or envelope.type
        form = form_fields(body)
        return None, form.get("command") or _ENVELOPE.read(form.get("payload", "").encode()).type


def _is_ssl_check(body: bytes) -> bool:
    return len(body) <= MAX_HANDSHAKE_BYTES and b"ssl_check=1" in body.split(b"&") and not _JSON_OBJECT.match(body)
