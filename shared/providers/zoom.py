"""Zoom signs as Slack does, and validates an endpoint by having it sign a token."""

from __future__ import annotations

import hmac
from collections.abc import Mapping

import msgspec

from shared.providers.fields import MAX_HANDSHAKE_BYTES, JsonFields
from shared.providers.preset import Incoming, Preset, PresetError, Reply, SourceSettings
from shared.providers.signature import Keys, Timestamp, required

_HEADER = "x-zm-signature"


class _Event(msgspec.Struct):
    event: str | None = None


class _Token(msgspec.Struct, rename="camel"):
    plain_token: str = ""


class _Validation(msgspec.Struct):
    payload: _Token = msgspec.field(default_factory=_Token)


_EVENT = JsonFields(_Event)
_VALIDATION = JsonFields(_Validation)


class Zoom(Preset):
    name = "zoom"
    title = "Zoom"
    optional_settings = ("tolerance_seconds",)
    # Zoom's last retry comes 85 minutes after the event, and its docs do not say that a retry is signed afresh.
    # A request that is replayed within this time makes no new job, because its body marks it as a repeat.
    default_tolerance_s = 2 * 3600
    credential_headers = frozenset({_HEADER, "authorization"})
    event_fields = ("event",)
    repeats_by_body = True
    success_status = 200

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._keys = Keys(source.secrets, prefix="v0=")

    def verify(self, incoming: Incoming) -> None:
        self._signer(incoming)

    def handshake(self, incoming: Incoming) -> Reply | None:
        if len(incoming.body) > MAX_HANDSHAKE_BYTES or _EVENT.read(incoming.body).event != "endpoint.url_validation":
            return None
        # The answer is an HMAC of the sender's text under the signing key. So only a signed request gets one,
        # whatever its method, and never for text that would make the answer a webhook's signature.
        mac = self._signer(incoming).copy()
        token = _VALIDATION.read(incoming.body).payload.plain_token
        if not token or token.startswith("v0:"):
            raise PresetError(
                400, "handshake_malformed", "payload.plainToken is missing or is not one of Zoom's tokens."
            )
        mac.update(token.encode())
        proof = {"plainToken": token, "encryptedToken": mac.hexdigest()}
        return Reply(200, "application/json", msgspec.json.encode(proof))

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return None, _EVENT.read(body).event

    def _signer(self, incoming: Incoming) -> hmac.HMAC:
        offer = required(incoming.headers, _HEADER)
        timestamp = Timestamp.read(incoming.headers, "x-zm-request-timestamp")
        key = self._keys.check(_HEADER, (offer,), b"v0:%b:" % timestamp.digits, incoming.body)
        timestamp.check_age(incoming.now_s, self._source, self.default_tolerance_s)
        return key
