"""Reads a body as JSON text, whichever way its sender labelled or encoded it."""

from __future__ import annotations

import json
import re
from email.message import Message
from functools import lru_cache
from typing import NamedTuple

from shared.body.content_headers import HTTP_HEADERS, decode, parsing_headers
from shared.body.forms import Field, Form
from shared.body.multipart import multipart_fields
from shared.body.syntax import Unreadable, check_json
from shared.body.urlencoded import urlencoded_fields

JSON = "application/json"
_JSON_ENDINGS = ("/json", "+json")
_URLENCODED = "application/x-www-form-urlencoded"
_NO_FIELDS = "This pipeline reads fields, so the body must be JSON, or a form sent with a form's Content-Type."
_NO_FORM = (
    "This pipeline reads fields, but the body is neither JSON nor the form that its Content-Type names. "
    "A form is one line of name=value pairs, URL-encoded and joined by &."
)
_QUOTED_OR_CHARSET = re.compile(r""""[^"]*"|(;\s*charset\s*=)\s*(?:"[^"]*"|[^;]*)""", re.IGNORECASE)


class Body(NamedTuple):
    data: bytes
    content_type: str | None

    @classmethod
    def of_json(cls, text: str) -> Body:
        # A lone surrogate can only be inside a string, where its backslash form is a JSON escape.
        return cls(text.encode(errors="backslashreplace"), JSON)

    @property
    def media_type(self) -> str:
        return (self.content_type or "").partition(";")[0].strip().lower()

    def with_json(self, text: str) -> Body:
        """Returns this body after an edit in place. A type such as application/cloudevents+json still describes it."""
        edited, label = Body.of_json(text), self.content_type or ""
        if not self.media_type.endswith("+json"):
            return edited
        return Body(
            edited.data, _QUOTED_OR_CHARSET.sub(lambda found: f"{found[1]}utf-8" if found[1] else found[0], label)
        )


class Reading(NamedTuple):
    text: str
    """The body as valid JSON."""
    untouched: Body
    """The body that subscribers get if no action changes the text: the same bytes, with a correct Content-Type."""
    has_files: bool = False
    """Whether the body is a form with files. The text describes each, and lacks its content."""
    encoding_error: Unreadable | None = None
    """Set if some of a form's text could not be decoded. The text then has replacement characters in its place."""


def read(body: Body) -> Reading:
    """Raises Unreadable."""
    media_type, charset, boundary = _parse_content_type(body.content_type or "")
    if media_type == "multipart/form-data" and body.data.lstrip().startswith(b"--"):
        return _read_form(body, multipart_fields(body.data, boundary), charset)
    if media_type == _URLENCODED and (fields := urlencoded_fields(body.data)):
        return _read_form(body, fields, charset)
    return _read_json(body, media_type)


def is_labelled_json(body: Body) -> bool:
    return body.media_type.endswith(_JSON_ENDINGS)


def _read_form(body: Body, fields: list[Field], charset: str | None) -> Reading:
    form = Form(fields, charset)
    return Reading(form.text, body, form.has_files, form.encoding_error)


def encoding_of(body: Body) -> str:
    """A byte order mark counts for more than the content type. Raises Unreadable."""
    marked, charset = json.detect_encoding(body.data), _parse_content_type(body.content_type or "")[1]
    return charset if charset and (marked == "utf-8" or marked.endswith("e")) else marked


def _read_json(body: Body, media_type: str) -> Reading:
    text = decode(body.data, encoding := encoding_of(body))
    start = text.lstrip(" \t\r\n")[:1]
    if not start:
        return Reading("{}", Body.of_json("{}"))
    labelled_json = media_type.endswith(_JSON_ENDINGS)
    try:
        check_json(body.data if encoding == "utf-8" else text.encode())
    except Unreadable:
        if labelled_json or start in "{[\"'":
            raise
        raise Unreadable(_NO_FORM if media_type == _URLENCODED else _NO_FIELDS, "unsupported_body", 415) from None
    if labelled_json:
        return Reading(text, body)
    return Reading(text, Body(body.data, JSON if encoding.startswith("utf-8") else f"{JSON}; charset={encoding}"))


@lru_cache(256)
def _parse_content_type(value: str) -> tuple[str, str | None, str]:
    """Returns the media type, the charset and the boundary."""
    header = Message(HTTP_HEADERS)
    header["content-type"] = value
    with parsing_headers():
        return header.get_content_type(), header.get_content_charset(), header.get_boundary("")
