"""Stripe puts the timestamp and the signatures in one header. There are several while a secret is being rolled."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from shared.providers.fields import JsonFields
from shared.providers.preset import Incoming, Preset, SourceSettings
from shared.providers.signature import Keys, Timestamp, required

_HEADER = "Stripe-Signature"
_API_KEY_PREFIXES = ("sk_live_", "sk_test_", "rk_live_", "rk_test_", "pk_live_", "pk_test_")


class _Event(msgspec.Struct):
    id: str | None = None
    type: str | None = None


_EVENT = JsonFields(_Event)


class Stripe(Preset):
    name = "stripe"
    title = "Stripe"
    optional_settings = ("tolerance_seconds",)
    credential_headers = frozenset({"stripe-signature"})
    id_fields = ("id",)
    event_fields = ("type",)

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        # The secret looks like a Standard Webhooks one, but here its whole text is the key.
        self._keys = Keys(source.secrets, prefix="v1=")

    @classmethod
    def check_secret(cls, secret: str) -> None:
        if secret.startswith(_API_KEY_PREFIXES):
            raise ValueError("secret is a Stripe API key; use the endpoint's signing secret, which starts whsec_")

    def verify(self, incoming: Incoming) -> None:
        items = [item.strip() for item in required(incoming.headers, _HEADER).split(",")]
        timestamp = Timestamp(_HEADER, next((item[2:] for item in items if item.startswith("t=")), ""))
        self._keys.check(_HEADER, items, timestamp.digits + b".", incoming.body)
        timestamp.check_age(incoming.now_s, self._source)

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        event = _EVENT.read(body)
        return event.id, event.type
