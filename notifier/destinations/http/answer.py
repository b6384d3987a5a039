"""Collects what is needed of an answer as libcurl passes it on.

The status is noted at once, since it counts even if libcurl refuses what follows it.
"""

from __future__ import annotations

import re

from shared.model.echoes import MAX_RESPONSE_BYTES

_MOST_READ_BYTES = 2**16
"""A body up to this size is read to its end, which keeps the connection usable."""
_STOP = 0
"""A callback that returns this ends the transfer, and closes its connection."""
_STATUS_LINE = re.compile(rb"[\r\n]*(?i:HTTP)/\d(?:\.\d)?[ \t]+([1-9]\d\d)\s")
_ANNOUNCES_BODY = re.compile(rb"transfer-encoding|content-length[ \t]*:[ \t0]*[1-9]", re.IGNORECASE)


class Answer:
    __slots__ = ("_in_interim", "_read_bytes", "is_not_http", "retry_after", "start", "status")

    def __init__(self) -> None:
        self.status = 0
        """0 until a final status line has come."""
        self.retry_after: str | None = None
        self.start = b""
        self.is_not_http = False
        self._in_interim, self._read_bytes = False, 0

    def add_header(self, line: bytes) -> int | None:
        if not self.status:
            return self._add_before_status(line)
        # libcurl reads no body after these two, so one that comes late would precede the next request's answer.
        if self.status in (204, 304) and _ANNOUNCES_BODY.match(line):
            return _STOP
        if self.status >= 300 and line[:12].lower() == b"retry-after:":
            self.retry_after = line[12:112].strip().decode("latin-1")
        return None

    def add_body(self, data: bytes) -> int | None:
        if not self.status:  # libcurl takes an answer for a bare body if it begins with a blank line, for example.
            if not data.strip():
                return None
            self._add_before_status(data)
            return _STOP
        self.start += data[: MAX_RESPONSE_BYTES - len(self.start)]
        self._read_bytes += len(data)
        return _STOP if self._read_bytes > _MOST_READ_BYTES else None

    def _add_before_status(self, line: bytes) -> int | None:
        if self._in_interim:
            self._in_interim = bool(line.strip())
        elif not (match := _STATUS_LINE.match(line)):
            self.is_not_http = True
            return _STOP
        elif (status := int(match[1])) < 200 and status != 101:
            self._in_interim = True
        else:
            self.status = status
        return None
