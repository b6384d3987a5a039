"""The causes of a failed attempt that read the same for every kind of destination."""

from __future__ import annotations

import os

LOOKUP_FAILED = "DNS lookup failed: the host name was not found"


def blocked(reason: str) -> str:
    return f"Blocked: {reason}"


def timed_out(timeout_s: float) -> str:
    return f"Timed out: no answer within {timeout_s:g} s"


def could_not_connect(os_errno: int | None) -> str:
    if not os_errno:
        return "Could not connect to any of the host's addresses"
    return f"Could not connect: {os.strerror(os_errno).lower()}"
