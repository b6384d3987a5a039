"""Describes the provider presets."""

from __future__ import annotations

from scripts.reference.markdown import listed, paragraph, table
from shared.providers import PRESETS, SIGNABLE, Preset

_CONFIGURABLE = "id_header"
"""The setting that only `hmac`, `basic` and `header` take. The page describes those by hand."""

# Presets that verify or identify with code of their own declare no scheme or fields to describe.
_SIGNATURES = {
    "adyen": "`additionalData.hmacSignature` of each item, or the header `HmacSignature`",
    "discord": "`X-Signature-Ed25519`",
    "gitlab": "`X-Gitlab-Token`, which holds the secret itself, or `webhook-signature`",
    "graph": "the `clientState` of every notification",
    "mailgun": "`body.signature`, over a timestamp and a token only",
    "paypal": "RSA in `PayPal-Transmission-Sig`",
    "sendgrid": "ECDSA in `X-Twilio-Email-Event-Webhook-Signature`",
    "sns": "the topic, and RSA of version 1 or 2 in `body.Signature`",
    "standard": "`webhook-signature` or `svix-signature`",
    "telegram": "`X-Telegram-Bot-Api-Secret-Token`, which holds the secret itself",
    "telnyx": "`Telnyx-Signature-Ed25519`",
    "twilio": "`X-Twilio-Signature` (SHA-1), over the URL and the form or `bodySHA256`",
}
_EVENT_TYPES = {
    "adyen": "the items' `eventCode`, or else `body.type`",
    "graph": "the word `change` or `lifecycle`",
    "slack": "`body.event.type`, the command, or the interaction's `type`",
    "telegram": "the kind of update, such as `message`",
    "twilio": "the field `EventType`, `MessageStatus`, `SmsStatus` or `CallStatus`",
    "twitch": "`twitch-eventsub-subscription-type`, or the word `revocation`",
}
_ANSWERS = {
    "adyen": "200, `[accepted]`",
    "discord": "204 for an event, and a deferred reply for an interaction",
    "slack": "200, empty for a form",
    "teams": '200, the message "Received."',
    "telegram": "200, empty",
    "twilio": "200, empty TwiML",
}


def presets() -> str:
    rows = [
        (f"`{name}`", _signature(each), _delivery_id(each), _event_type(each), _answer(each))
        for name, each in _providers().items()
    ]
    return table(("`provider`", "Checks", "Delivery id", "Event type", "Answer"), rows)


def times() -> str:
    """Lists the presets whose times are not the usual ones."""
    rows = [
        (
            each.title,
            f"{each.default_tolerance_s:,} s" if "tolerance_seconds" in each.optional_settings else "no timestamp",
            f"{each.answer_timeout_s:g} s",
        )
        for each in _providers().values()
        if (each.default_tolerance_s, each.answer_timeout_s) != (Preset.default_tolerance_s, Preset.answer_timeout_s)
    ]
    return table(("Provider", "Default `toleranceSeconds`", "Expected to wait"), rows)


def signable() -> str:
    return paragraph(f"`provider` is one of {listed(SIGNABLE, 'and')}.")


def _providers() -> dict[str, type[Preset]]:
    return {name: each for name, each in sorted(PRESETS.items()) if _CONFIGURABLE not in each.optional_settings}


def _signature(preset: type[Preset]) -> str:
    text = _SIGNATURES.get(preset.name)
    if text is None:
        scheme = preset.scheme  # type: ignore[attr-defined]
        text = listed(filter(None, (scheme.header, scheme.other_header)))
        text += " (SHA-1)" * (scheme.algorithm == "sha1") + ", over the URL too" * ("{url}" in scheme.signed_text)
    if "timestamp_header" in preset.optional_settings:
        return f"{text} (timed if you set `timestampHeader`)"
    return text + " (timed)" * ("tolerance_seconds" in preset.optional_settings)


def _places(fields: tuple[str, ...]) -> str:
    """A preset lists headers and paths together. Only a header's name has a hyphen and no dot."""
    return ", or else ".join(f"`{each}`" if "-" in each and "." not in each else f"`body.{each}`" for each in fields)


def _delivery_id(preset: type[Preset]) -> str:
    return (_places(preset.id_fields) or "none") + "; an equal body is a repeat" * preset.repeats_by_body


def _event_type(preset: type[Preset]) -> str:
    return _EVENT_TYPES.get(preset.name) or _places(preset.event_fields) or "none"


def _answer(preset: type[Preset]) -> str:
    return str(preset.success_status) if preset.success is Preset.success else _ANSWERS[preset.name]
