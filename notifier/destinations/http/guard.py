"""Checks a subscriber's address when its socket is opened, so that a changed DNS record cannot evade the check."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Any

import pycurl

from shared.addresses import why_blocked
from shared.settings import Network


class AddressGuard:
    """Its methods are libcurl's callbacks."""

    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._opened: socket.socket | None = None
        self.blocked: str | None = None
        """Why an address was refused."""

    def open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        if reason := why_blocked(ip_address(address.addr[0]), self._allowed):
            self.blocked = reason
            return pycurl.SOCKET_BAD
        try:
            self._opened = socket.socket(address.family, address.socktype, address.protocol)
        except OSError:  # The machine may have no IPv6. libcurl then tries the host's next address.
            return pycurl.SOCKET_BAD
        return self._opened

    def finish_socket(self, descriptor: int, _purpose: int) -> int:
        """pycurl has duplicated the socket by now. The sandbox's processes would inherit the copy, and keep it open."""
        if self._opened:
            self._opened.close()
        os.set_inheritable(descriptor, False)
        return pycurl.SOCKOPT_OK
