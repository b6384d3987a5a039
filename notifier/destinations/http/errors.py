"""Says in plain words why a request got no answer. aiohttp's own messages would quote the URL or the answer."""

from __future__ import annotations

import errno
import os
import ssl

import aiohttp

from notifier.destinations.http.guard import blocked_reason


def cause_of(error: Exception, timeout_s: float) -> str:
    match error:
        case TimeoutError():
            return f"Timed out: no answer within {timeout_s:g} s"
        case aiohttp.ClientConnectorDNSError() | UnicodeError():
            return "DNS lookup failed: the host name was not found"
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as problem):
            return f"TLS failed: the certificate was refused ({problem.verify_message})"
        case aiohttp.ClientSSLError():
            return "TLS failed: the handshake did not succeed"
        case aiohttp.ClientConnectorError(os_error=reason) if blocked := blocked_reason(reason):
            return f"Blocked: {blocked}"
        case aiohttp.ClientConnectorError(errno=int(number)) if number in errno.errorcode:
            return f"Could not connect: {os.strerror(number).lower()}"
        case aiohttp.ClientConnectorError():
            return "Could not connect to any of the host's addresses"
        case aiohttp.ClientConnectionError():
            return "The connection was closed before an answer came"
        case aiohttp.ClientResponseError():
            return "The answer was not valid HTTP"
    return f"The request could not be sent ({type(error).__name__})"
