"""Adyen signs eight fields of a payment's webhook, inside its body. It signs other webhooks whole, in a header."""

from __future__ import annotations

import secrets
from collections.abc import Mapping

import msgspec

from shared.body.syntax import without_surrogates
from shared.providers.form_fields import MAX_FORM_BYTES, MAX_FORM_FIELDS, form_fields, form_pairs
from shared.providers.hmac_preset import HmacPreset
from shared.providers.json_fields import JSON_OBJECT, decode, has_other_case, unambiguous_fields
from shared.providers.preset import Incoming, PresetError, Reply, acknowledgement
from shared.providers.scheme import Scheme
from shared.providers.signature import BodyField, malformed_request, require_uncompressed, required

_SIGNATURE = BodyField("additionalData.hmacSignature")
_AMBIGUOUS = "The body's fields must be given once each, and spelt as Adyen spells them."
_SIGNED = (
    *("pspReference", "originalReference", "merchantAccountCode", "merchantReference"),
    *("value", "currency", "eventCode", "success"),
)


class _Amount(msgspec.Struct):
    value: int | None = None
    currency: str | None = None


class _AdditionalData(msgspec.Struct, rename="camel"):
    hmac_signature: str | None = None


class _Item(msgspec.Struct, rename="camel"):
    psp_reference: str | None = None
    original_reference: str | None = None
    merchant_account_code: str | None = None
    merchant_reference: str | None = None
    event_code: str | None = None
    success: str | None = None
    amount: _Amount = msgspec.field(default_factory=_Amount)
    additional_data: _AdditionalData = msgspec.field(default_factory=_AdditionalData)

    def as_form(self) -> dict[str, str]:
        """Returns the fields under the names that they have in a form."""
        fields = msgspec.to_builtins(self)
        fields |= fields.pop("amount") | {_SIGNATURE: fields.pop("additionalData")["hmacSignature"]}
        return {name: str(value) for name, value in fields.items() if value is not None}


class _Entry(msgspec.Struct, rename="pascal"):
    """Its field is required, so that decoding stops at a stranger's first empty object."""

    notification_request_item: _Item


class _Notification(msgspec.Struct, rename="camel"):
    notification_items: list[_Entry] = []


_NOTIFICATION = msgspec.json.Decoder(_Notification)
_RAW_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])


class Adyen(HmacPreset):
    name = "adyen"
    title = "Adyen"
    scheme = Scheme("HmacSignature", encoding="base64", key=bytes.fromhex)
    batch_type_path = "notificationItems.NotificationRequestItem.eventCode"
    event_paths = (batch_type_path, "eventCode", "type")
    # `pspReference` names a payment, which has many events.
    repeats_by_body = True

    @classmethod
    def check_secret(cls, secret: str) -> None:
        if not cls.scheme.takes(secret):
            raise ValueError("secret must be the webhook's HMAC key, which is hexadecimal")

    @classmethod
    def random_secret(cls) -> str:
        return secrets.token_hex(32)

    def verify(self, incoming: Incoming) -> None:
        if self.scheme.header in incoming.headers:
            super().verify(incoming)
            return
        require_uncompressed(incoming)
        if len(incoming.body) > MAX_FORM_BYTES:
            raise malformed_request(
                f"Without the HmacSignature header, a body may have {MAX_FORM_BYTES} bytes at most."
            )
        if _is_form(incoming.body):
            self._check(_form_item(incoming.body))
        elif entries := _entries(incoming.body):
            for entry in entries:
                self._check(entry.notification_request_item.as_form())
            _refuse_other_readings(incoming.body)
        else:
            raise PresetError(
                401,
                "signature_missing",
                "The HmacSignature header is missing, and the body has no readable notificationItems. "
                "At Adyen, generate an HMAC key, and choose JSON or HTTP POST rather than SOAP.",
            )

    def success(self, job_id: str, incoming: Incoming | None = None) -> Reply | int:
        return acknowledgement(job_id, "text/plain", b"[accepted]")

    def _identify(self, headers: Mapping[str, str], body: bytes) -> tuple[str | None, str | None]:
        return (None, form_fields(body).get("eventCode")) if _is_form(body) else super()._identify(headers, body)

    def _check(self, item: Mapping[str, str]) -> None:
        signed = ":".join(item.get(name, "") for name in _SIGNED)
        self._checker.keys.check(_SIGNATURE, (required(item, _SIGNATURE),), signed.encode())


def _is_form(body: bytes) -> bool:
    """No JSON object or XML starts with a letter, so a subscriber cannot read such a body as one of those."""
    return body[:1].isalpha()


def _form_item(body: bytes) -> dict[str, str]:
    if (pairs := form_pairs(body)) is None:
        raise malformed_request(f"A form may have {MAX_FORM_FIELDS} fields at most.")
    signed = [name for name, _ in pairs if name in _SIGNED]
    if len(set(signed)) < len(signed) or has_other_case(dict(pairs), _SIGNED):
        raise malformed_request(_AMBIGUOUS)
    return dict(pairs)


def _entries(body: bytes) -> list[_Entry]:
    try:
        notification = decode(_NOTIFICATION, body) if JSON_OBJECT.match(body) else None
    except msgspec.ValidationError as error:  # Its text names types and the struct's fields, and quotes no value.
        raise malformed_request(f"The body is not as Adyen sends it. {error}.") from None
    return notification.notification_items if notification else []


def _refuse_other_readings(body: bytes) -> None:
    """The body is passed on as it came, so a subscriber must find in it only the values that were verified."""
    notification = _fields(without_surrogates(body), _Notification)
    for entry in _RAW_ENTRIES.decode(notification["notificationItems"]):
        item = _fields(_fields(entry, _Entry)["NotificationRequestItem"], _Item)
        _fields(item.get("amount", b"{}"), _Amount)


def _fields(data: bytes | msgspec.Raw, shape: type[msgspec.Struct]) -> dict[str, msgspec.Raw]:
    try:
        fields = unambiguous_fields(bytes(data), shape.__struct_encode_fields__)
    except (ValueError, RecursionError):
        raise malformed_request("The body is not valid JSON in UTF-8.") from None
    if fields is None:
        raise malformed_request(_AMBIGUOUS)
    return fields
