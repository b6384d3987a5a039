"""Zoom signs as Slack does, and validates an endpoint by having it sign a token."""

from __future__ import annotations

import msgspec

from shared.providers.hmac_preset import HmacPreset, Signing
from shared.providers.json_fields import JsonFields
from shared.providers.preset import MAX_HANDSHAKE_BYTES, Incoming, PresetError, Reply
from shared.providers.scheme import Scheme


class _Event(msgspec.Struct):
    event: str | None = None


class _Token(msgspec.Struct, rename="camel"):
    plain_token: str = ""


class _Validation(msgspec.Struct):
    payload: _Token = msgspec.field(default_factory=_Token)


_EVENT = JsonFields(_Event)
_VALIDATION = JsonFields(_Validation)


class Zoom(HmacPreset):
    name = "zoom"
    title = "Zoom"
    answer_timeout_s = 3
    scheme = Scheme("x-zm-signature", "v0:{timestamp}:{body}", prefix="v0=", timestamp_header="x-zm-request-timestamp")
    signing = Signing()
    # Zoom's last retry comes 85 minutes after the event, and its docs do not say that a retry is signed afresh.
    # A request that is replayed within this time makes no new job, because its body marks it as a repeat.
    default_tolerance_s = 2 * 3600
    other_credentials = ("authorization",)
    event_paths = ("event",)
    repeats_by_body = True

    def handshake(self, incoming: Incoming) -> Reply | None:
        if len(incoming.body) > MAX_HANDSHAKE_BYTES or _EVENT.read(incoming.body).event != "endpoint.url_validation":
            return None
        # The answer is an HMAC of the sender's text under the signing key. So only a signed request gets one,
        # whatever its method, and never for text that would make the answer a webhook's signature.
        mac = self._checker.check(incoming).copy()
        token = _VALIDATION.read(incoming.body).payload.plain_token
        if not token or token.startswith("v0:"):
            raise PresetError(
                400, "handshake_malformed", "payload.plainToken is missing or is not one of Zoom's tokens."
            )
        mac.update(token.encode())
        proof = {"plainToken": token, "encryptedToken": mac.hexdigest()}
        return Reply(200, "application/json", msgspec.json.encode(proof))
