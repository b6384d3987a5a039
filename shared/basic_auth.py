"""HTTP's Basic authentication (RFC 7617)."""

from __future__ import annotations

from base64 import b64encode


def basic_header(login: bytes) -> str:
    """Takes `user:password`. aiohttp's function refuses a colon in the user, which OAuth2's client ids may have."""
    return "Basic " + b64encode(login).decode()
