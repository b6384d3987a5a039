"""Splits a multipart form into its fields.

The email package reads only the parts' headers. Given a whole form, it would also parse each attached mail,
and go through a file line by line.
"""

from __future__ import annotations

import re
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import collapse_rfc2231_value
from typing import cast

from shared.body.content_headers import HTTP_HEADERS, MAX_HEADER_CHARS, parsing_headers
from shared.body.forms import MAX_FIELDS, Field, File, too_many_fields
from shared.body.syntax import Unreadable

_END_OF_HEADERS = re.compile(rb"\n\r?(?:\n|\Z)")
_MAX_HEADERS_BYTES = 4 * MAX_HEADER_CHARS


def multipart_fields(data: bytes, boundary: str) -> list[Field]:
    """Raises Unreadable."""
    delimiter = rb"\n--%b(--)?[ \t]*(?=\r?\n|\Z)" % re.escape(_bytes(boundary))
    preamble, *pieces = re.split(delimiter, b"\n" + data, maxsplit=MAX_FIELDS + 2)
    closings, parts = pieces[::2], pieces[1::2]
    if len(parts) > MAX_FIELDS + 1:
        raise too_many_fields()
    if not parts or not closings[-1]:
        raise Unreadable("The multipart form is cut off, or its boundary is wrong.", "invalid_form")
    if preamble.strip() or parts[-1].strip() or any(closings[:-1]):
        raise Unreadable("The multipart form has text outside its parts.", "invalid_form")
    with parsing_headers():
        return [_field(part.removesuffix(b"\r")) for part in parts[:-1]]


def _field(data: bytes) -> Field:
    end = _END_OF_HEADERS.search(data)
    if not end or end.start() > _MAX_HEADERS_BYTES:
        raise Unreadable("The headers of a form's part are too long, or have no end.", "invalid_header")
    part = BytesHeaderParser(policy=HTTP_HEADERS).parsebytes(data[: end.start() + 1].lstrip())
    name, filename = _parameter(part, "name"), _parameter(part, "filename")
    if name is None or part.get_payload() or (part.get_content_maintype() == "multipart" and not filename):
        raise Unreadable("A part of the form has no name, has malformed headers, or is nested.", "invalid_form")
    part.set_payload(data[end.end() :])
    value = cast(bytes, part.get_payload(decode=True))
    # A browser sends a file input that was left empty with an empty filename and no content.
    if filename or (filename is not None and value):
        return Field(name, value, file=File(filename, _bytes(part.get_content_type())))
    return Field(name, value, part.get_content_charset())


def _parameter(part: Message, name: str) -> bytes | None:
    value = part.get_param(name, header="content-disposition")
    if value is None:
        return None
    return _bytes(value if isinstance(value, str) else collapse_rfc2231_value(value))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
