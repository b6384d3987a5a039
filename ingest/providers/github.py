"""GitHub signs the body alone, so only the delivery id tells a repeat."""

from __future__ import annotations

from ingest.providers.preset import Incoming, Preset
from ingest.providers.signature import Keys
from shared.model.source import Source


class GitHub(Preset):
    credential_headers = frozenset({"x-hub-signature-256", "x-hub-signature"})
    id_fields = ("x-github-delivery",)
    event_fields = ("x-github-event",)

    def __init__(self, source: Source) -> None:
        self._keys = Keys(source.secrets, prefix="sha256=")

    def verify(self, incoming: Incoming) -> None:
        self._keys.check_body("X-Hub-Signature-256", incoming)
