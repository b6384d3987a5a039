"""GitHub signs the body alone, so a repeat is recognised only by its delivery id."""

from __future__ import annotations

from shared.providers.preset import Incoming, Preset, SourceSettings
from shared.providers.signature import Keys


class GitHub(Preset):
    name = "github"
    title = "GitHub"
    credential_headers = frozenset({"x-hub-signature-256", "x-hub-signature"})
    id_fields = ("x-github-delivery",)
    event_fields = ("x-github-event",)

    def __init__(self, source: SourceSettings) -> None:
        self._keys = Keys(source.secrets, prefix="sha256=")

    def verify(self, incoming: Incoming) -> None:
        self._keys.check_body("X-Hub-Signature-256", incoming)
