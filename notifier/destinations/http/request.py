"""A request to a subscriber or its token server, and what came of it."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct
from yarl import URL

from notifier.destinations.http.tls import TlsConfig
from shared.model.echoes import MAX_RESPONSE_BYTES


class Request(Struct, frozen=True):
    method: str
    url: URL
    headers: dict[str, str]
    """All names are in lower case."""
    data: bytes
    tls: TlsConfig | None
    kept_bytes: int = MAX_RESPONSE_BYTES
    """How much of the answer's body is kept."""
    needs_body: bool = False
    """Whether the answer's body may take until the deadline."""


class Response(Struct, frozen=True):
    status: int
    body_start: bytes
    retry_after: str | None


class Failure(NamedTuple):
    cause: str
    """It quotes neither a secret nor an answer."""
    retry_after_s: float = 0
