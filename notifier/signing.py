"""Signatures, as Standard Webhooks describes them."""

from __future__ import annotations

import hmac
from base64 import b64encode
from collections.abc import Iterable


def signature_header(keys: Iterable[bytes], message_id: str, timestamp: str, body: bytes) -> str:
    signed = b"%b.%b.%b" % (message_id.encode(), timestamp.encode(), body)
    return " ".join(["v1," + b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys])
