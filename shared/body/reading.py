"""Reads a body as JSON text, whichever way its sender labelled or encoded it."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from email import message_from_bytes
from email.message import Message
from email.policy import Compat32
from functools import lru_cache
from typing import NamedTuple, cast
from urllib.parse import parse_qsl

from shared.body.syntax import Unreadable, check_json
from shared.body.values import dump

JSON = "application/json"
MAX_FORM_FIELDS = 10_000
_MAX_HEADER_CHARS = 1000
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7"}


class _HttpHeaders(Compat32):
    """Forms write field names in UTF-8, where mail allows only ASCII."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        # The library's time for parsing parameters grows with the square of their length.
        if len(value) > _MAX_HEADER_CHARS:
            raise Unreadable(f"A content header is longer than {_MAX_HEADER_CHARS} characters.", "invalid_header")
        return _decode(value.encode(errors="surrogateescape"), "utf-8")


class Body(NamedTuple):
    data: bytes
    content_type: str | None

    @classmethod
    def of_json(cls, text: str) -> Body:
        # A lone surrogate can only be inside a string, where its backslash form is a JSON escape.
        return cls(text.encode(errors="backslashreplace"), JSON)


class Reading(NamedTuple):
    text: str
    """The body as valid JSON."""
    untouched: Body
    """What goes out if no action changes the text: the same bytes, truly labelled."""


def read(body: Body) -> Reading:
    """Raises Unreadable."""
    media_type, charset = _parse_content_type(body.content_type or "")
    if media_type == "multipart/form-data" and body.data.lstrip().startswith(b"--"):
        with _parsing_headers():
            return Reading(_form_as_json(_multipart_fields(body)), body)

    marked = json.detect_encoding(body.data)
    encoding = charset if charset and (marked == "utf-8" or marked.endswith("e")) else marked
    text = _decode(body.data, encoding)
    start = text.lstrip(" \t\r\n")[:1]
    if not start:
        return Reading("{}", Body.of_json("{}"))
    labelled_json = media_type.endswith(("/json", "+json"))
    try:
        check_json(body.data if encoding == "utf-8" else text.encode())
    except Unreadable:
        if labelled_json or start in "{[\"'":
            raise
        if media_type == "application/x-www-form-urlencoded" and "=" in text:
            return Reading(_form_as_json(_urlencoded_fields(text, charset or "utf-8")), body)
        raise Unreadable(
            "This pipeline reads fields, so the body must be JSON, or a form sent with a form's Content-Type.",
            "unsupported_body",
            415,
        ) from None
    if labelled_json:
        return Reading(text, body)
    return Reading(text, Body(body.data, JSON if encoding.startswith("utf-8") else f"{JSON}; charset={encoding}"))


@lru_cache(256)
def _parse_content_type(value: str) -> tuple[str, str | None]:
    header = Message(_HttpHeaders())
    header["content-type"] = value
    with _parsing_headers():
        return header.get_content_type(), header.get_content_charset()


@contextmanager
def _parsing_headers() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError):  # What the library raises for malformed extended parameters, such as name*0=.
        raise Unreadable("A content header has malformed parameters.", "invalid_header") from None


def _decode(data: bytes, charset: str) -> str:
    try:
        if codecs.lookup(charset).name in _NOT_CHARSETS:
            raise LookupError(charset)
        return data.decode(charset)
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"The body is not valid {charset} (byte {error.start}). Send UTF-8, or name the charset in Content-Type.",
            "invalid_encoding",
        ) from None
    except (LookupError, ValueError):
        raise Unreadable(f"The charset {charset[:40]!r} is unknown.", "unsupported_charset", 415) from None


def _urlencoded_fields(text: str, charset: str) -> list[tuple[str, str]]:
    try:
        return parse_qsl(text.rstrip("\r\n"), True, encoding=charset, errors="strict", max_num_fields=MAX_FORM_FIELDS)
    except UnicodeDecodeError:
        raise Unreadable(f"The form's %-escapes are not valid {charset}.", "invalid_encoding") from None
    except ValueError:
        raise Unreadable(f"The form has more than {MAX_FORM_FIELDS} fields.", "invalid_form") from None


def _multipart_fields(body: Body) -> Iterable[tuple[str, str]]:
    if body.data.lower().count(b"content-type: multipart/") or body.data.count(b"\n--") > MAX_FORM_FIELDS:
        raise Unreadable(f"The form is nested, or has more than {MAX_FORM_FIELDS} fields.", "invalid_form")
    try:
        form = message_from_bytes(
            f"Content-Type: {body.content_type}\r\n\r\n".encode() + body.data, policy=_HttpHeaders()
        )
    except RecursionError:
        raise Unreadable("The form is nested.", "invalid_form") from None
    if form.defects or not form.is_multipart():
        raise Unreadable("The multipart form is cut off, or its boundary is wrong.", "invalid_form")
    for part in cast(list[Message], form.get_payload()):
        name, data = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        if part.get_filename() or not isinstance(name, str) or not isinstance(data, bytes):
            raise Unreadable("This pipeline reads fields, so a form may not hold files.", "unsupported_body", 415)
        yield name, _decode(data, part.get_content_charset("utf-8"))


def _form_as_json(fields: Iterable[tuple[str, str]]) -> str:
    form: dict[str, list[str]] = {}
    for name, value in fields:
        form.setdefault(name, []).append(value)
    match form:
        case {"payload": [text], **others} if not others and text.lstrip().startswith(("{", "[")):
            check_json(text.encode())
            return text
    return dump({name: values[0] if len(values) == 1 else values for name, values in form.items()})
