"""Tells a URL-encoded form from other text that carries its Content-Type, which is curl's default.

The standard's parser takes any text for a form. XML or a log line would then have no field for a mask to find,
and would be passed on unread.
"""

from __future__ import annotations

import codecs
import re
from urllib.parse import unquote_to_bytes

from shared.body.forms import MAX_FIELDS, Field, too_many_fields
from shared.body.syntax import Unreadable, check_json

# Encoders leave these characters in a name as they are. Brackets come in pairs, as in `card[number]`.
_PLAIN = rb"[\w.%+*~$!'@/\x80-\xff-]"
_NAME = re.compile(rb"(?!%%7B|%%3C)%b+(?:(?:\[%b*]|\(%b*\))%b*){0,100}" % ((_PLAIN,) * 4), re.IGNORECASE)
# People type spaces and `=` into a value, but a control character or ` name=` means that `&` is not the separator.
_CONTROL = re.compile(rb"[\x00-\x1f]")
_ANOTHER_PAIR = re.compile(rb"[ ;,|:][^ ;,|:=?/]+ *=")
# Padding makes base64 look like one field without a value. A real field's name is a word, such as `orderId`.
_BASE64 = re.compile(rb"(?![A-Z]?[a-z_.-]{1,40}(?:[A-Z][a-z]{1,20}){0,5}\d?=\Z)[\w+/.-]{6,}==?")


def urlencoded_fields(data: bytes) -> list[Field] | None:
    """Returns None if the bytes are not a form. Raises Unreadable."""
    data = data.removeprefix(codecs.BOM_UTF8).lstrip().rstrip(b"\r\n")
    if b"=" not in data or _BASE64.fullmatch(data):
        return None
    pairs, fields = data.split(b"&", MAX_FIELDS), list[Field]()
    for pair in filter(None, pairs[:MAX_FIELDS]):
        name, _, value = pair.partition(b"=")
        # Once a first field has shown that `&` is the separator, a space or a colon is only unescaped text.
        if not _NAME.fullmatch(re.sub(rb"(?<=\w)[ :](?=\w)", b"_", name) if fields else name):
            return None
        if (_CONTROL.search(value) or _holds_pair(value)) and not _is_json(value):
            return None
        fields.append(Field(_unquote(name), _unquote(value)))
    if len(pairs) > MAX_FIELDS:
        raise too_many_fields()
    return fields


def query_fields(query: bytes) -> list[Field]:
    """Reads a URL's query, which is always a form, so that nothing is checked."""
    pairs = (pair.partition(b"=") for pair in query.split(b"&") if pair)
    return [Field(_unquote(name), _unquote(value)) for name, _, value in pairs]


def _holds_pair(value: bytes) -> bool:
    unpadded = value.rstrip(b"=")
    return bool(_ANOTHER_PAIR.search(unpadded, 0, unpadded.rfind(b"=") + 1))


def _is_json(value: bytes) -> bool:
    """Whether a value is raw JSON, since people send `payload={…}` without escaping it."""
    try:
        check_json(value)
    except Unreadable:
        return False
    return True


def _unquote(text: bytes) -> bytes:
    return unquote_to_bytes(text.replace(b"+", b" "))
