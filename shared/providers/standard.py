"""Standard Webhooks, and Svix, which differs only in the names of its headers."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Mapping, Sequence

import msgspec

from shared.ids import new_id
from shared.providers.json_fields import JsonFields
from shared.providers.preset import Incoming, Preset, Reply, SourceSettings
from shared.providers.signature import Keys, Timestamp, required
from shared.signatures import signature_header, signing_key, wire_bytes

_CHALLENGE = "webhook-challenge"


class _Event(msgspec.Struct):
    type: str | None = None


_EVENT = JsonFields(_Event)


class Standard(Preset):
    name = "standard"
    title = "Standard Webhooks"
    answer_timeout_s = 15
    optional_settings = ("tolerance_seconds",)
    credential_headers = frozenset({"webhook-signature", "svix-signature"})
    id_fields = ("webhook-id", "svix-id")
    event_fields = ("type",)

    def __init__(self, source: SourceSettings, secrets: Sequence[str] = ()) -> None:
        """`secrets`, if given, are used in place of the source's."""
        self._source = source
        keys = [key for secret in secrets or source.secrets if (key := signing_key(secret))]
        self._keys = Keys(keys, encoding="base64", prefix="v1,")
        self._challenge_key = hmac.digest(keys[0], b"wev-v1", "sha256")

    @classmethod
    def check_secret(cls, secret: str) -> None:
        if not signing_key(secret):
            raise ValueError("secret must be base64, with or without the prefix whsec_")

    def verify(self, incoming: Incoming) -> None:
        # The specification requires a reply to any challenge, signed or not. The reply's key signs no webhook.
        if not incoming.headers.get(_CHALLENGE):
            self.check_signature(incoming)

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        return signature_headers(request, secret)

    def handshake(self, incoming: Incoming) -> Reply | None:
        if not (challenge := incoming.headers.get(_CHALLENGE)):
            return None
        proof = base64.b64encode(hmac.digest(self._challenge_key, wire_bytes(challenge), "sha256")).decode()
        return Reply(200, "text/plain", b"", (("webhook-challenge-response", f"v1,{proof}"),))

    def check_signature(self, incoming: Incoming) -> None:
        headers = incoming.headers
        family = _family(headers)
        offers = required(headers, f"{family}-signature").split()
        message_id = wire_bytes(required(headers, f"{family}-id"))
        timestamp = Timestamp.read(headers, f"{family}-timestamp")
        self._keys.check(f"{family}-signature", offers, b"%b.%b." % (message_id, timestamp.as_sent), incoming.body)
        timestamp.check_age(incoming.now_s, self._source)

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return headers.get(f"{_family(headers)}-id", "").strip(" \t"), _EVENT.read(body).type


def signature_headers(request: Incoming, secret: str) -> dict[str, str]:
    """Keeps the request's own id, so that a repeat can be sent."""
    message_id = request.headers.get("webhook-id") or request.headers.get("svix-id") or new_id()
    timestamp = str(int(request.now_s))
    signature = signature_header([signing_key(secret)], message_id, timestamp, request.body)
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def _family(headers: Mapping[str, str]) -> str:
    """Returns one prefix for all three headers. With mixed ones, an unsigned id could make a replay look new."""
    return "svix" if "svix-signature" in headers and "webhook-signature" not in headers else "webhook"
