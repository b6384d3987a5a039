"""Linear signs the body, which holds the time of sending."""

from __future__ import annotations

import msgspec

from shared.providers.hmac_preset import HmacPreset
from shared.providers.json_fields import JsonFields
from shared.providers.preset import Incoming
from shared.providers.scheme import Scheme
from shared.providers.signature import BodyField, Timestamp


class _Payload(msgspec.Struct, rename="camel"):
    webhook_timestamp: int | None = None


_PAYLOAD = JsonFields(_Payload)


class Linear(HmacPreset):
    name = "linear"
    title = "Linear"
    optional_settings = ("tolerance_seconds",)
    scheme = Scheme("Linear-Signature")
    id_headers = ("linear-delivery",)
    event_paths = ("type",)
    passed_on = ("linear-event",)

    def verify(self, incoming: Incoming) -> None:
        super().verify(incoming)
        sent_at_ms = _PAYLOAD.read(incoming.body).webhook_timestamp
        Timestamp(BodyField("webhookTimestamp"), str(sent_at_ms)).check_age(incoming.now_s, self._source)
