"""GitLab sends its secret token as it is, and signs as Standard Webhooks does if the hook has a signing token."""

from __future__ import annotations

from ingest.providers.preset import Incoming, Preset
from ingest.providers.signature import Tokens, mismatch, required
from ingest.providers.standard import Standard
from shared.model.source import Source, standard_key
from shared.signatures import wire_bytes

_HEADER = "X-Gitlab-Token"


class GitLab(Preset):
    credential_headers = frozenset({"x-gitlab-token", "webhook-signature"})
    forwarded_headers = Preset.forwarded_headers | {"idempotency-key"}
    id_fields = ("webhook-id", "idempotency-key")
    event_fields = ("x-gitlab-event",)

    def __init__(self, source: Source) -> None:
        self._tokens = Tokens(source.secrets)
        signing = [secret for secret in source.secrets if secret.startswith("whsec_") and standard_key(secret)]
        self._signed = Standard(source.model_copy(update={"secret": signing})) if signing else None

    def verify(self, incoming: Incoming) -> None:
        headers = incoming.headers
        if self._signed and ("webhook-signature" in headers or _HEADER not in headers):
            self._signed.check_signature(incoming)
        elif wire_bytes(required(headers, _HEADER)) not in self._tokens:
            raise mismatch(_HEADER)
