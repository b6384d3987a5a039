"""Shopify signs the body alone, in base64. Its Events do the same, in headers without the `X-`."""

from __future__ import annotations

from shared.providers.preset import Incoming, Preset, SourceSettings
from shared.providers.signature import Keys


class Shopify(Preset):
    name = "shopify"
    title = "Shopify"
    credential_headers = frozenset({"x-shopify-hmac-sha256", "shopify-hmac-sha256"})
    id_fields = ("x-shopify-webhook-id", "shopify-webhook-id")
    event_fields = ("x-shopify-topic", "shopify-topic")
    success_status = 200

    def __init__(self, source: SourceSettings) -> None:
        self._keys = Keys(source.secrets, encoding="base64")

    def verify(self, incoming: Incoming) -> None:
        is_event = "shopify-hmac-sha256" in incoming.headers
        self._keys.check_body("Shopify-Hmac-SHA256" if is_event else "X-Shopify-Hmac-SHA256", incoming)
