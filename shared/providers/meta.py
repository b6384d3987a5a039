"""Meta (Facebook, Instagram, WhatsApp) signs as GitHub does, and subscribes with a GET."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from shared.providers.fields import JsonFields
from shared.providers.preset import Incoming, Preset, PresetError, Reply, SourceSettings
from shared.providers.signature import Keys, Tokens
from shared.signatures import wire_bytes


class _Notification(msgspec.Struct):
    object: str | None = None


_NOTIFICATION = JsonFields(_Notification)


class Meta(Preset):
    name = "meta"
    title = "Meta"
    optional_settings = ("verify_token",)
    credential_headers = frozenset({"x-hub-signature-256", "x-hub-signature"})
    event_fields = ("object",)
    repeats_by_body = True
    success_status = 200

    def __init__(self, source: SourceSettings) -> None:
        self._keys = Keys(source.secrets, prefix="sha256=")
        # The verify token travels in a URL, where proxies log it, so the app secret never serves as one.
        token = source.verify_token
        self._verify_tokens = Tokens([token]) if token and token not in source.secrets else None

    def verify(self, incoming: Incoming) -> None:
        self._keys.check_body("X-Hub-Signature-256", incoming)

    def handshake(self, incoming: Incoming) -> Reply | None:
        query = incoming.query
        if incoming.method != "GET" or query.get("hub.mode") != "subscribe":
            return None
        if self._verify_tokens is None:
            raise PresetError(
                403,
                "verify_token_missing",
                "Set source.verifyToken on the pipeline, to something other than the app secret, and enter it at Meta.",
            )
        if wire_bytes(query.get("hub.verify_token", "").strip()) not in self._verify_tokens:
            raise PresetError(
                403, "verify_token_mismatch", "hub.verify_token does not match the pipeline's verifyToken."
            )
        return Reply(200, "text/plain", wire_bytes(query.get("hub.challenge", "")))

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return None, _NOTIFICATION.read(body).object
