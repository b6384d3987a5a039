"""LINE signs the body, which is a batch of events. Its console tests a URL with a signed batch that is empty."""

from __future__ import annotations

import msgspec

from shared.providers.hmac_preset import HmacPreset, Signing
from shared.providers.json_fields import JsonFields
from shared.providers.preset import MAX_HANDSHAKE_BYTES, Incoming, Reply
from shared.providers.scheme import Scheme


class _Batch(msgspec.Struct):
    events: list[msgspec.Raw] | None = None


_BATCH = JsonFields(_Batch)


class Line(HmacPreset):
    name = "line"
    title = "LINE"
    scheme = Scheme("X-Line-Signature", encoding="base64")
    signing = Signing()
    id_paths = ("events.webhookEventId",)
    event_paths = ("events.type",)
    batch_type_path = "events.type"

    def handshake(self, incoming: Incoming) -> Reply | None:
        is_empty = len(incoming.body) <= MAX_HANDSHAKE_BYTES and _BATCH.read(incoming.body).events == []
        return Reply(200, "text/plain", b"") if is_empty else None
