"""Twitch EventSub signs the message's id, its time and the body. A new subscription sends a signed challenge."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from shared.providers.hmac_preset import HmacPreset, Signing
from shared.providers.json_fields import JsonFields
from shared.providers.preset import MAX_HANDSHAKE_BYTES, Incoming, Reply, echo
from shared.providers.scheme import Scheme

_MESSAGE_TYPE = "twitch-eventsub-message-type"


class _Verification(msgspec.Struct):
    challenge: str | None = None


_VERIFICATION = JsonFields(_Verification)


class Twitch(HmacPreset):
    name = "twitch"
    title = "Twitch"
    scheme = Scheme(
        "Twitch-Eventsub-Message-Signature",
        "{header.Twitch-Eventsub-Message-Id}{timestamp}{body}",
        prefix="sha256=",
        timestamp_header="Twitch-Eventsub-Message-Timestamp",
        time_format="%Y-%m-%dT%H:%M:%S.%fZ",
    )
    signing = Signing()
    default_tolerance_s = 600
    id_headers = ("twitch-eventsub-message-id",)
    event_headers = ("twitch-eventsub-subscription-type", _MESSAGE_TYPE)
    passed_on = ("twitch-eventsub-subscription-version", "twitch-eventsub-message-timestamp")

    def handshake(self, incoming: Incoming) -> Reply | None:
        if incoming.is_post_or_put and len(incoming.body) <= MAX_HANDSHAKE_BYTES:
            challenge = _VERIFICATION.read(incoming.body).challenge
            return None if challenge is None else echo(challenge)
        return None

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        # A revocation names its subscription's type too, and must not pass for an event of that type.
        message_id, event_type = super()._identify(headers, body)
        return message_id, "revocation" if headers.get(_MESSAGE_TYPE) == "revocation" else event_type
