"""Signatures, as Standard Webhooks describes them."""

from __future__ import annotations

import hmac
from base64 import b64encode
from collections.abc import Iterable

DEFAULT_TOLERANCE_S = 300
"""How far a signed timestamp may be from now."""


def wire_bytes(text: str) -> bytes:
    """Returns the bytes that a header or URL arrived as."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def signature_header(keys: Iterable[bytes], message_id: str, timestamp: str, body: bytes) -> str:
    signed = b"%b.%b.%b" % (message_id.encode(), timestamp.encode(), body)
    return " ".join(["v1," + b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys])
