"""Microsoft Graph signs nothing. Each notification of a batch repeats the subscription's clientState."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec

from shared.providers.json_fields import JsonFields
from shared.providers.preset import Incoming, Preset, PresetError, Reply, SourceSettings
from shared.providers.signature import Tokens, malformed_request, require_uncompressed
from shared.signatures import wire_bytes


class _Notification(msgspec.Struct, rename="camel", gc=False):
    client_state: str | None = None
    lifecycle_event: str | None = None


class _Batch(msgspec.Struct):
    value: list[_Notification] = []


class _Proof(msgspec.Struct, rename="camel", gc=False):
    """Its field is required, so that decoding stops at a stranger's first empty object and not after millions."""

    client_state: str


class _Proofs(msgspec.Struct):
    value: list[_Proof] = []


_MAX_NOTIFICATIONS = 50_000  # Decoding a million would stall the event loop.
_BATCH = JsonFields(_Batch)
_PROOFS = JsonFields(_Proofs)


class Graph(Preset):
    name = "graph"
    title = "Microsoft Graph"
    answer_timeout_s = 3
    # There is no id for repeats. A notification's id is optional, and two changes to one drive give equal bodies.
    event_fields = ("value.lifecycleEvent",)
    secret_pattern = re.compile(rb'("clientState"\s*:\s*")(?!\*\*\*MASKED)((?:[^"\\]++|\\.)++)')

    def __init__(self, source: SourceSettings) -> None:
        self._client_states = Tokens(source.secrets)

    def verify(self, incoming: Incoming) -> None:
        if incoming.query.get("validationToken"):  # Graph validates the URL before it has a subscription.
            return
        require_uncompressed(incoming)
        if incoming.body.count(b'"clientState"') > _MAX_NOTIFICATIONS:
            raise malformed_request(f"The body has over {_MAX_NOTIFICATIONS:,} notifications.")
        if not (proofs := _PROOFS.read(incoming.body).value):
            raise PresetError(
                401,
                "signature_missing",
                "The body must list notifications under value, each with a clientState. "
                "Does the subscription have one?",
            )
        if not all(wire_bytes(each.strip()) in self._client_states for each in {each.client_state for each in proofs}):
            raise PresetError(
                401,
                "signature_mismatch",
                "A notification's clientState does not match. "
                "The pipeline's secret must list that of every subscription that uses this URL.",
            )

    def handshake(self, incoming: Incoming) -> Reply | None:
        if not (token := incoming.query.get("validationToken")):
            return None
        # Anyone can choose this text, so a browser must not take it for a page or a script.
        return Reply(200, "text/plain; charset=utf-8", wire_bytes(token), (("X-Content-Type-Options", "nosniff"),))

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        """A batch mixes types of change, so the event type says only whether it concerns the subscription itself."""
        if not (notifications := _BATCH.read(body).value):
            return None, None
        return None, "lifecycle" if any(each.lifecycle_event for each in notifications) else "change"
