"""Reads the few body fields that presets need, and returns defaults for a body of another shape."""

from __future__ import annotations

import codecs
from contextlib import suppress
from typing import Generic, TypeVar
from urllib.parse import parse_qsl

import msgspec

from shared.body.syntax import without_surrogates

MAX_HANDSHAKE_BYTES = 4096
"""Set-up requests are far smaller, so a larger body need not be parsed to rule one out."""

# Forms are parsed in Python, some before they are verified, so the work that a stranger can cause is bounded.
MAX_FORM_BYTES = 512 * 1024
MAX_FORM_FIELDS = 1000

_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

Shape = TypeVar("Shape", bound=msgspec.Struct)


class JsonFields(Generic[Shape]):
    """Decodes the fields that a struct names, and skips the rest. Every field needs a default."""

    def __init__(self, shape: type[Shape]) -> None:
        self._decoder = msgspec.json.Decoder(shape)
        self._empty = shape()

    def read(self, body: bytes) -> Shape:
        try:
            return self._decoder.decode(body)
        except msgspec.ValidationError:
            return self._empty
        except _UNREADABLE:
            # JavaScript senders cut strings inside a surrogate pair, which must not cost the webhook its id.
            with suppress(*_UNREADABLE):
                return self._decoder.decode(without_surrogates(body.removeprefix(codecs.BOM_UTF8)))
            return self._empty


def form_pairs(body: bytes, encoding: str = "utf-8") -> list[tuple[str, str]] | None:
    """Returns a form's fields in order, or None if it is too large to read."""
    if len(body) > MAX_FORM_BYTES or body.count(b"&") >= MAX_FORM_FIELDS:
        return None
    return parse_qsl(body.decode(encoding, "replace"), keep_blank_values=True, encoding=encoding)


def form_fields(body: bytes) -> dict[str, str]:
    return dict(form_pairs(body) or ())
