"""Reads content headers, and decodes text in the charset that they name."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from email.policy import Compat32

from shared.body.syntax import Unreadable

MAX_HEADER_CHARS = 1000
_MAX_PARAMETERS = 30
_MAX_CHARSET_CHARS = 40
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7"}
_EXTENDED_PARAMETER = re.compile(r";\s*(\w+)\*(\d*)")
_MALFORMED = "A content header has malformed parameters."


class _HttpHeaders(Compat32):
    """Leaves bytes beyond ASCII in place, since forms write field names in their own charset."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        # The length is limited, because the email package takes quadratic time to parse parameters.
        if len(value) > MAX_HEADER_CHARS:
            raise Unreadable(f"A content header is longer than {MAX_HEADER_CHARS} characters.", "invalid_header")
        if value.count(";") > _MAX_PARAMETERS:
            raise Unreadable(f"A content header has more than {_MAX_PARAMETERS} semicolons.", "invalid_header")
        # A parameter that is both whole and in sections (`a*=` with `a*0=`) raises an error only before Python 3.13.
        extended = _EXTENDED_PARAMETER.findall(value.lower())
        if {key for key, section in extended if section} & {key for key, section in extended if not section}:
            raise Unreadable(_MALFORMED, "invalid_header")
        return value


HTTP_HEADERS = _HttpHeaders()


@contextmanager
def parsing_headers() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError):  # The email package raises these for malformed extended parameters.
        raise Unreadable(_MALFORMED, "invalid_header") from None


def decode(data: bytes, charset: str, errors: str = "strict") -> str:
    """Raises Unreadable."""
    try:
        if len(charset) > _MAX_CHARSET_CHARS or codecs.lookup(charset).name in _NOT_CHARSETS:
            raise LookupError(charset)
        return data.decode(charset, errors)
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"The body is not valid {charset} (byte {error.start}). Send UTF-8, or name the charset in Content-Type.",
            "invalid_encoding",
        ) from None
    except (LookupError, ValueError):
        raise Unreadable(
            f"The charset {charset[:_MAX_CHARSET_CHARS]!r} is unknown.", "unsupported_charset", 415
        ) from None
