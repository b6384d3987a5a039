"""Checks a subscriber's address when its socket is opened, so that a changed DNS record cannot evade the check."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Any

from shared.addresses import ALLOW_SETTING, why_blocked
from shared.settings import Network


def guarded_socket(allowed: Sequence[Network], address_info: Any) -> socket.socket:
    family, kind, protocol, _, address = address_info
    if reason := why_blocked(ip_address(address[0]), allowed):
        raise OSError(reason)
    return socket.socket(family, kind, protocol)


def blocked_reason(error: OSError) -> str | None:
    """Returns the cause if the address guard raised the error.

    The error is recognized by its text, because aiohttp merges the errors of a host's addresses into one OSError.
    """
    return str(error) if ALLOW_SETTING in str(error) else None
