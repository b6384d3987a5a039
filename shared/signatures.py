"""Signatures, as Standard Webhooks describes them."""

from __future__ import annotations

import hmac
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable
from functools import lru_cache

DEFAULT_TOLERANCE_S = 300
"""How far a signed timestamp may be from now."""
SIGNATURE_HEADERS = frozenset({"webhook-id", "webhook-timestamp", "webhook-signature"})


def new_secret() -> str:
    return "whsec_" + b64encode(secrets.token_bytes(32)).decode()


def signing_key(secret: str) -> bytes:
    """Returns the key in a base64 secret, with or without `whsec_` and padding, or no bytes if it is invalid."""
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""


def wire_bytes(text: str) -> bytes:
    """Returns the bytes that a header or URL arrived as."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def signature_header(keys: Iterable[bytes], message_id: str, timestamp: str, body: bytes) -> str:
    signatures = []
    for key in keys:
        signature = _keyed(key).copy()
        signature.update(f"{message_id}.{timestamp}.".encode())
        signature.update(body)  # Joining the parts would copy the body.
        signatures.append("v1," + b64encode(signature.digest()).decode())
    return " ".join(signatures)


@lru_cache(1000)
def _keyed(key: bytes) -> hmac.HMAC:
    """Copying an HMAC is quicker than setting one up."""
    return hmac.new(key, digestmod="sha256")
