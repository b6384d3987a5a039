"""Which headers are Fanpost's own to set, and which hold a sender's credentials."""

from __future__ import annotations

import re

from shared.signatures import SIGNATURE_HEADERS

ALERT_HEADER = "fanpost-alert"
"""Travels with an alert through any number of pipelines. A job that has it raises no alert, so alerts cannot loop."""

TRANSPORT_HEADERS = frozenset(
    {"connection", "content-encoding", "content-length", "content-type", "host", "transfer-encoding"}
)
"""Describe one request's connection or body, so a copy from another request would break it."""
OWN_HEADERS = TRANSPORT_HEADERS | SIGNATURE_HEADERS | {"expect", "keep-alive", "te", "trailer", "upgrade"}
"""Neither a subscriber's settings nor a sender can set these on a delivery."""

_CREDENTIAL = re.compile(
    r"authoriz|authentic|cookie|(?<!idempotency-)token|secret|passw|credential|jwt|assertion|oidc"
    r"|(api|access|auth|private|functions|subscription|webhook)[-_.]?key|(^|[-_.])(auth|pwd|pass)($|[-_.])|^(key|code)$"
)
_SIGNATURE = re.compile(r"signature|hmac|(^|[-_.])sig($|[-_.])")


def is_credential(name: str) -> bool:
    """Whether a header or query parameter, named in lower case, may hold something that lets its bearer in."""
    return bool(_CREDENTIAL.search(name))


def is_signature(name: str) -> bool:
    return bool(_SIGNATURE.search(name))
