"""Says in plain words why a request got no answer. libcurl's own messages may quote the URL or the answer."""

from __future__ import annotations

import os
import re

import pycurl

LOOKUP_FAILED = "DNS lookup failed: the host name was not found"
NOT_HTTP = "The answer was not valid HTTP"
NO_RESOURCES = "The request could not be sent: the notifier is out of memory or file descriptors"
_CLOSED = "The connection was closed before an answer came"
_CAUSES = {
    pycurl.E_COULDNT_RESOLVE_HOST: LOOKUP_FAILED,
    pycurl.E_SSL_CONNECT_ERROR: "TLS failed: the handshake did not succeed",
    pycurl.E_SSL_CACERT_BADFILE: "TLS failed: this machine's trusted certificates could not be read",
    **dict.fromkeys((pycurl.E_OK, pycurl.E_GOT_NOTHING, pycurl.E_SEND_ERROR, pycurl.E_RECV_ERROR), _CLOSED),
    **dict.fromkeys((pycurl.E_UNSUPPORTED_PROTOCOL, pycurl.E_FTP_WEIRD_SERVER_REPLY), NOT_HTTP),
}
_VERIFY_RESULT = re.compile(r"(?:certificate problem|verify result): ([\w ,'-]*\w)")


def timed_out(timeout_s: float) -> str:
    return f"Timed out: no answer within {timeout_s:g} s"


def could_not_connect(os_errno: int | None) -> str:
    if not os_errno:
        return "Could not connect to any of the host's addresses"
    return f"Could not connect: {os.strerror(os_errno).lower()}"


def cause_of(code: int, message: str, os_errno: int, timeout_s: float) -> str:
    match code:
        case pycurl.E_OPERATION_TIMEDOUT:
            return timed_out(timeout_s)
        case pycurl.E_COULDNT_CONNECT:
            return could_not_connect(os_errno)
        case pycurl.E_PEER_FAILED_VERIFICATION:
            found = _VERIFY_RESULT.search(message)
            problem = found[1] if found else "it is for another host name" if "match" in message else "it is not valid"
            return f"TLS failed: the certificate was refused ({problem})"
    return _CAUSES.get(code) or f"The request could not be sent (libcurl's error {code})"
