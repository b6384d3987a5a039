"""Shopify signs the body alone, in base64."""

from __future__ import annotations

from ingest.providers.preset import Incoming, Preset
from ingest.providers.signature import Keys
from shared.model.source import Source


class Shopify(Preset):
    credential_headers = frozenset({"x-shopify-hmac-sha256"})
    id_headers = ("x-shopify-webhook-id",)
    event_headers = ("x-shopify-topic",)
    success_status = 200

    def __init__(self, source: Source) -> None:
        self._keys = Keys(source.secrets, encoding="base64")

    def verify(self, incoming: Incoming) -> None:
        self._keys.check_body("X-Shopify-Hmac-SHA256", incoming)
