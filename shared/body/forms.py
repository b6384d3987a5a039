"""Turns a form's fields into JSON text, in the charsets that the form names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from shared.body.content_headers import decode
from shared.body.syntax import Unreadable, check_json
from shared.body.values import dump

MAX_FIELDS = 10_000
# A form may name only this many charsets, because Python caches every name that is looked up, known or not.
_MAX_CHARSETS = 20
_ASCII_SAMPLE = "name[0]=Text"
_CHARSETS_FIELD = msgspec.json.Decoder(dict[str, str])


class File(NamedTuple):
    name: bytes
    content_type: bytes


class Field(NamedTuple):
    name: bytes
    value: bytes
    charset: str | None = None
    """From the Content-Type of a multipart form's part."""
    file: File | None = None


def too_many_fields() -> Unreadable:
    return Unreadable(f"The form has more than {MAX_FIELDS} fields.", "invalid_form")


class Form:
    """A form's fields as JSON text. `charset` is the one in the request's Content-Type. Raises Unreadable."""

    def __init__(self, fields: Sequence[Field], charset: str | None) -> None:
        self.has_files = any(field.file for field in fields)
        self.encoding_error: Unreadable | None = None
        self._charsets_seen: set[str] = set()
        texts = {field.name: field.value for field in fields if not field.file}
        # Browsers fill in `_charset_`, and PayPal sends `charset`. Either may also be an ordinary field.
        own = (texts.get(name, b"").decode("latin-1") for name in (b"_charset_", b"charset"))
        self._charset = next(filter(_extends_ascii, own), charset or "utf-8")
        self._field_charsets = _field_charsets(texts.get(b"charsets", b""))
        self.text = self._as_json(fields)

    def _as_json(self, fields: Sequence[Field]) -> str:
        form: dict[str, list[object]] = {}
        for field in fields:
            name = self._label(field.name)
            form.setdefault(name, []).append(self._value(name, field))
        match form:
            case {"payload": [str(text)], **others} if not others and text.lstrip().startswith(("{", "[")):
                check_json(text.encode())
                return text
        return dump({name: values[0] if len(values) == 1 else values for name, values in form.items()})

    def _value(self, name: str, field: Field) -> object:
        if file := field.file:
            return {
                "filename": self._label(file.name),
                "contentType": self._label(file.content_type),
                "size": len(field.value),
            }
        return self._decode(field.value, field.charset or self._field_charsets.get(name) or self._charset)

    def _label(self, data: bytes) -> str:
        """Decodes a field's name. An ASCII name ignores the charset, so a wrong one cannot hide a field from a mask."""
        return data.decode() if data.isascii() else self._decode(data, self._charset)

    def _decode(self, data: bytes, charset: str) -> str:
        self._charsets_seen.add(charset)
        if len(self._charsets_seen) > _MAX_CHARSETS:
            raise Unreadable(f"The form names more than {_MAX_CHARSETS} charsets.", "invalid_form")
        try:
            return decode(data, charset)
        except Unreadable as error:
            # A copy is kept, because the traceback of the raised error would keep the body alive in a cycle.
            self.encoding_error = self.encoding_error or Unreadable(str(error), error.code, error.status)
            return decode(data, charset if error.code == "invalid_encoding" else "utf-8", "replace")


def _extends_ascii(charset: str) -> bool:
    try:
        return bool(charset) and decode(_ASCII_SAMPLE.encode(), charset) == _ASCII_SAMPLE
    except Unreadable:
        return False


def _field_charsets(value: bytes) -> dict[str, str]:
    """SendGrid's inbound mail names each field's charset in `charsets`, as a JSON object."""
    try:
        return _CHARSETS_FIELD.decode(value)
    except (msgspec.DecodeError, UnicodeError):
        return {}
