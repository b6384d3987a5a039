"""Reads the few fields of a JSON body that presets need, and returns defaults for a body of another shape."""

from __future__ import annotations

import codecs
import re
from collections.abc import Collection, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from shared.body.syntax import without_surrogates

# Decoding holds the GIL, so a thread does not shield the event loop from a list of millions of values.
_MAX_BATCH_OBJECTS = 300_000

JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}\{")
_RAW_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_STRING = msgspec.json.Decoder(str)
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

Shape = TypeVar("Shape", bound=msgspec.Struct)
Value = TypeVar("Value")


def decode(decoder: msgspec.json.Decoder[Value], body: bytes) -> Value | None:
    """Returns None for a body that is not JSON. Raises msgspec.ValidationError for JSON of another type."""
    body = body.removeprefix(codecs.BOM_UTF8)
    for is_repaired in (False, True):
        try:
            return decoder.decode(without_surrogates(body) if is_repaired else body)
        except msgspec.ValidationError:
            raise
        except _UNREADABLE:
            # JavaScript senders cut strings inside a surrogate pair, which must not cost the webhook its id.
            if rb"\ud" not in body and rb"\uD" not in body:
                break
    return None


def decoded(decoder: msgspec.json.Decoder[Value], body: bytes) -> Value | None:
    """Returns None for a body that is not JSON of the decoder's type."""
    try:
        return decode(decoder, body)
    except msgspec.ValidationError:
        return None


class JsonFields(Generic[Shape]):
    """Decodes the fields that a struct names, and skips the rest. Every field needs a default."""

    def __init__(self, shape: type[Shape]) -> None:
        self._decoder = msgspec.json.Decoder(shape)
        self._empty = shape()

    def read(self, body: bytes) -> Shape:
        return decoded(self._decoder, body) or self._empty


class JsonPaths:
    """Decodes the strings at dotted paths, and skips the rest. A path leads through arrays, as a mask's does."""

    def __init__(self, paths: Sequence[str]) -> None:
        rests: dict[str, list[str]] = {}
        for name, _, rest in (path.partition(".") for path in paths):
            rests.setdefault(name, []).append(rest)
        self._children = {name: JsonPaths(each) if all(each) else None for name, each in rests.items()}
        # Each field is decoded apart, so that one of an odd type does not hide the others.
        fields = [
            (f"field_{index}", msgspec.Raw, msgspec.field(default_factory=msgspec.Raw, name=name))
            for index, name in enumerate(rests)
        ]
        shape: Any = msgspec.defstruct("Fields", fields, gc=False)
        self._one, self._batch = msgspec.json.Decoder(shape), msgspec.json.Decoder(shape | list[shape])

    def read(self, body: bytes) -> dict[str, str]:
        """Leaves out a path on which the events of a batch differ, because no one value describes them all."""
        is_too_many = len(body) > _MAX_BATCH_OBJECTS and body.count(b"{") > _MAX_BATCH_OBJECTS
        value = decoded(self._one if is_too_many else self._batch, body)
        if not value:
            return {}
        events = map(self._strings_of, value if isinstance(value, list) else [value])
        shared = next(events)
        while shared and (found := next(events, None)) is not None:
            shared = dict(shared.items() & found.items())
        return shared

    def _strings_of(self, event: msgspec.Struct) -> dict[str, str]:
        found: dict[str, str] = {}
        for (name, child), value in zip(self._children.items(), msgspec.structs.astuple(event), strict=True):
            if not (raw := bytes(value)):
                continue
            if child:
                found |= {f"{name}.{path}": text for path, text in child.read(raw).items()}
            elif text := decoded(_STRING, raw):
                found[name] = text
        return found


def has_other_case(sent: Collection[str], names: Collection[str]) -> bool:
    """Whether a parser that ignores case would take another of the sent names for one of `names`."""
    in_any_case = re.compile("|".join(map(re.escape, names)), re.IGNORECASE)
    return any(name not in names and in_any_case.fullmatch(name) for name in sent)


def unambiguous_fields(data: bytes, names: Collection[str]) -> dict[str, msgspec.Raw] | None:
    """Returns a JSON object's fields, or None if a name is repeated or one of `names` is there in another case.

    Parsers differ on which of two equal names wins, and some ignore case. Raises ValueError or RecursionError.
    """
    fields = _RAW_FIELDS.decode(data.removeprefix(codecs.BOM_UTF8))
    # The decoder drops the first of two equal names, which leaves quotes that belong to none of its fields.
    quotes = sum(2 + bytes(value).count(b'"') for value in fields.values())
    return None if quotes != data.count(b'"') or has_other_case(fields, names) else fields
