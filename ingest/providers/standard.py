"""Standard Webhooks, and Svix, which differs only in the names of its headers."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Mapping

import msgspec

from ingest.providers.fields import JsonFields
from ingest.providers.preset import Incoming, Preset, Reply
from ingest.providers.signature import Keys, Timestamp, required
from shared.model.source import Source, standard_key
from shared.signatures import wire_bytes

_CHALLENGE = "webhook-challenge"


class _Event(msgspec.Struct):
    type: str | None = None


_EVENT = JsonFields(_Event)


class Standard(Preset):
    credential_headers = frozenset({"webhook-signature", "svix-signature"})
    id_fields = ("webhook-id", "svix-id")
    event_fields = ("type",)

    def __init__(self, source: Source) -> None:
        self._source = source
        keys = [key for secret in source.secrets if (key := standard_key(secret))]
        self._keys = Keys(keys, encoding="base64", prefix="v1,")
        self._challenge_key = hmac.digest(keys[0], b"wev-v1", "sha256")

    def verify(self, incoming: Incoming) -> None:
        # The specification has a challenge answered however it is signed: its key is derived, and signs no webhook.
        if not incoming.headers.get(_CHALLENGE):
            self.check_signature(incoming)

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
        self._keys.check(f"{family}-signature", offers, b"%b.%b." % (message_id, timestamp.digits), incoming.body)
        timestamp.check_age(incoming.now_s, self._source)

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return headers.get(f"{_family(headers)}-id", "").strip(" \t"), _EVENT.read(body).type


def _family(headers: Mapping[str, str]) -> str:
    """All three headers come from one family, or an unsigned id could pass a replay off as new."""
    return "svix" if "svix-signature" in headers and "webhook-signature" not in headers else "webhook"
