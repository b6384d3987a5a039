"""HubSpot's version 3 signature covers the method and the URL too. A body is a batch of events."""

from __future__ import annotations

import re
from dataclasses import replace
from urllib.parse import unquote

from shared.providers.hmac_preset import HmacPreset
from shared.providers.preset import Incoming
from shared.providers.scheme import Scheme

# HubSpot signs these characters of the URL unescaped: ! $ ' ( ) * , / : ; ? @
_SIGNED_UNESCAPED = re.compile(r"%(?:2[14789ACF]|3[ABF]|40)", re.IGNORECASE)


class HubSpot(HmacPreset):
    name = "hubspot"
    title = "HubSpot"
    scheme = Scheme(
        "X-HubSpot-Signature-v3",
        "{method}{url}{body}{timestamp}",
        encoding="base64",
        timestamp_header="X-HubSpot-Request-Timestamp",
    )
    other_credentials = ("x-hubspot-signature",)
    # `eventId` is not guaranteed to be unique, so there is no delivery id.
    event_paths = ("subscriptionType",)
    batch_type_path = "subscriptionType"

    def verify(self, incoming: Incoming) -> None:
        super().verify(replace(incoming, url=_SIGNED_UNESCAPED.sub(lambda escape: unquote(escape[0]), incoming.url)))
