"""Free loopback ports."""

from __future__ import annotations

import random
import socket

LOOPBACK = "127.0.0.1"

# Ports from 32768 up are avoided, because an outgoing connection could take one while its service restarts.
CANDIDATES = range(10_000, 32_768)

# A TCP port is reserved by binding the UDP port of the same number. Other stacks, also of other users, then avoid it
# even while nothing listens on it. The reservation ends with this process.
_claims: dict[int, socket.socket] = {}


def claim_port(preferred: int | None = None) -> int:
    """Reserves and returns the preferred port if it is still free, or else any free one."""
    if preferred and _is_free(preferred) and (preferred in _claims or _claim(preferred)):
        return preferred
    shuffled = random.SystemRandom().sample(CANDIDATES, 500)
    return next(port for port in shuffled if _is_free(port) and _claim(port))


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _claim(port: int) -> bool:
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind((LOOPBACK, port))
    except OSError:
        claim.close()
        return False
    _claims[port] = claim
    return True
