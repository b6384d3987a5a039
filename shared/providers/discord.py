"""Discord sends an app's interactions and its webhook events. They share a signature, and want different answers."""

from __future__ import annotations

import msgspec

from shared.providers.ed25519 import Ed25519Preset
from shared.providers.json_fields import JsonFields
from shared.providers.preset import MAX_HANDSHAKE_BYTES, Incoming, Reply, acknowledgement

_JSON = "application/json"
_EVENTS_PING, _INTERACTIONS_PING = 0, 1  # A webhook event also has the type 1, and differs by its field `event`.
_COMMAND, _COMPONENT, _AUTOCOMPLETE, _MODAL_SUBMIT = 2, 3, 4, 5

_PONG = b'{"type":1}'
_DEFERRED_MESSAGE = b'{"type":5}'
_DEFERRED_UPDATE = b'{"type":6}'
_NO_CHOICES = b'{"type":8,"data":{"choices":[]}}'
# A subscriber sends the real reply later, with the interaction's token. Autocomplete cannot be deferred.
_INTERACTION_ANSWERS: dict[int | None, bytes] = {
    _COMMAND: _DEFERRED_MESSAGE,
    _COMPONENT: _DEFERRED_UPDATE,
    _AUTOCOMPLETE: _NO_CHOICES,
    _MODAL_SUBMIT: _DEFERRED_MESSAGE,
}


class _Event(msgspec.Struct):
    """Only its presence counts."""


class _Payload(msgspec.Struct):
    type: int | None = None
    event: _Event | None = None


_PAYLOAD = JsonFields(_Payload)


class Discord(Ed25519Preset):
    name = "discord"
    title = "Discord"
    answer_timeout_s = 3
    signature_header = "X-Signature-Ed25519"
    timestamp_header = "X-Signature-Timestamp"
    separator = b""
    encoding = "hex"
    key_description = "the app's public key, which is 64 hex digits, and not its bot token or client secret"
    # Discord retries an event for 10 minutes, and does not say whether it signs a retry afresh.
    default_tolerance_s = 1200
    credential_headers = frozenset({"x-signature-ed25519"})
    id_paths = ("id",)
    event_paths = ("event.type", "data.name", "data.custom_id")
    repeats_by_body = True

    def handshake(self, incoming: Incoming) -> Reply | None:
        if not incoming.is_post_or_put or len(incoming.body) > MAX_HANDSHAKE_BYTES:
            return None
        payload = _PAYLOAD.read(incoming.body)
        if payload.type == _EVENTS_PING:
            return Reply(204, _JSON, b"")  # Discord demands a Content-Type, although there is no body.
        if payload.type == _INTERACTIONS_PING and payload.event is None:
            return Reply(200, _JSON, _PONG)
        return None

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        if incoming and (answer := _INTERACTION_ANSWERS.get(_PAYLOAD.read(incoming.body).type)):
            return acknowledgement(job_id, _JSON, answer)
        return acknowledgement(job_id, _JSON, b"", 204)
