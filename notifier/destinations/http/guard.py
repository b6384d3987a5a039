"""Checks a subscriber's address when its socket is opened, so that a changed DNS record cannot evade the check."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Any

import pycurl

from notifier.destinations.causes import blocked, could_not_connect
from shared.addresses import why_blocked
from shared.settings import Network


class AddressGuard:
    """Its methods are libcurl's callbacks."""

    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._socket: socket.socket | None = None
        self.begin_request()

    def begin_request(self) -> None:
        self.opened = 0
        """How many sockets this request has opened."""
        self.refusal: str | None = None
        """Why it could not open one."""

    def open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        """After SOCKET_BAD, libcurl tries the host's next address."""
        if reason := why_blocked(ip_address(address.addr[0]), self._allowed):
            self.refusal = blocked(reason)
            return pycurl.SOCKET_BAD
        try:
            self._socket = socket.socket(address.family, address.socktype, address.protocol)
        except OSError as error:
            self.refusal = self.refusal or could_not_connect(error.errno)
            return pycurl.SOCKET_BAD
        self.opened += 1
        return self._socket

    def finish_socket(self, descriptor: int, _purpose: int) -> int:
        """pycurl has duplicated the socket by now. The sandbox's processes would inherit the copy, and keep it open."""
        if self._socket:
            self._socket.close()
        os.set_inheritable(descriptor, False)
        return pycurl.SOCKOPT_OK
