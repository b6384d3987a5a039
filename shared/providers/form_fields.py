"""Reads the few fields of a form that presets need."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import inf
from urllib.parse import parse_qsl

# Forms are parsed in Python, some before they are verified, so the work that a stranger can cause is bounded.
MAX_FORM_BYTES = 512 * 1024
MAX_FORM_FIELDS = 1000

_MULTIPART_DELIMITER = re.compile(rb"\s{0,100}(--[^\r\n]{1,70})\r?\n")


def form_pairs(body: bytes, encoding: str = "utf-8", max_bytes: float = MAX_FORM_BYTES) -> list[tuple[str, str]] | None:
    """Returns a form's fields in order, or None if it is too large to read."""
    if len(body) > max_bytes or body.count(b"&") >= MAX_FORM_FIELDS:
        return None
    return parse_qsl(body.decode(encoding, "replace"), keep_blank_values=True, encoding=encoding)


def form_fields(body: bytes) -> dict[str, str]:
    """For a form that has been verified, which may have any size."""
    return dict(form_pairs(body, max_bytes=inf) or ())


def short_form_fields(body: bytes, names: Sequence[str]) -> list[tuple[str, str]] | None:
    """Returns the named fields of a URL-encoded or multipart form, if they have up to 200 letters, digits and dashes.

    Returns None for a form with too many fields. Only the start of each field is read, because the form may hold a
    whole mail, and has not been verified yet.
    """
    name, value = b"(%b)" % "|".join(names).encode(), rb"([\w-]{1,200}+)"
    if delimiter := _MULTIPART_DELIMITER.match(body):
        others = rb"(?:[^\r\n]{1,200}+\r?\n){0,3}"
        part = rb'\r?\n%b(?i:content-disposition: {0,9}form-data; {0,9}name=)"?%b"?\r?\n%b\r?\n%b\r?\n'
        field, separator, start = re.compile(part % (others, name, others, value)), delimiter[1], delimiter.end(1)
    else:
        field, separator, start = re.compile(rb"%b=%b(?:&|\s{0,100}+\Z)" % (name, value)), b"&", 0
    pairs = []
    for _ in range(MAX_FORM_FIELDS + bool(delimiter)):  # A multipart form ends with one more delimiter.
        if found := field.match(body, start):
            pairs.append((found[1].decode(), found[2].decode()))
        if (end := body.find(separator, start)) < 0:
            return pairs
        start = end + len(separator)
    return None
