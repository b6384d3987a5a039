"""Says in plain words why a request got no answer. libcurl's own messages may quote the URL or the answer."""

from __future__ import annotations

import re

import pycurl

from notifier.destinations.causes import LOOKUP_FAILED, could_not_connect, timed_out

NOT_HTTP = "The answer was not valid HTTP"
NO_RESOURCES = "The request could not be sent: the notifier is out of memory or file descriptors"
_CLOSED = "The connection was closed before an answer came"
_CAUSES = {
    pycurl.E_COULDNT_RESOLVE_HOST: LOOKUP_FAILED,
    pycurl.E_SSL_CONNECT_ERROR: "TLS failed: the handshake did not succeed",
    pycurl.E_SSL_CERTPROBLEM: "TLS failed: the client certificate or its key could not be loaded",
    pycurl.E_SSL_CACERT_BADFILE: "TLS failed: this machine's trusted certificates could not be read",
    **dict.fromkeys((pycurl.E_OK, pycurl.E_GOT_NOTHING, pycurl.E_SEND_ERROR, pycurl.E_RECV_ERROR), _CLOSED),
    **dict.fromkeys((pycurl.E_UNSUPPORTED_PROTOCOL, pycurl.E_FTP_WEIRD_SERVER_REPLY), NOT_HTTP),
}
_VERIFY_RESULT = re.compile(r"(?:certificate problem|verify result): ([\w ,'-]*\w)")
_CERTIFICATE_ALERT = re.compile(
    r"alert (certificate (?:required|expired|revoked|unknown)|(?:bad|unsupported) certificate|unknown ca"
    r"|access denied|decrypt error)"
)


def proxy_unreachable(cause: str) -> str:
    return f"The proxy could not be reached. {cause}"


def proxy_failed(code: int, cause: str) -> str:
    """A proxy that is slow to answer CONNECT may itself be waiting for the host."""
    if code == pycurl.E_OPERATION_TIMEDOUT:
        return f"No connection was made through the proxy. {cause}"
    return proxy_unreachable(cause)


def about_client_certificate(code: int, message: str, *, has_certificate: bool) -> str | None:
    """Returns a cause if a new TLS connection has failed as it does when the server misses or refuses a certificate.

    Under TLS 1.3 that shows only after the handshake, and some servers close the connection without an alert.
    """
    if alert := _CERTIFICATE_ALERT.search(message):
        if has_certificate:
            return f"TLS failed: the server refused the client certificate ({alert[1]})"
        if "certificate" in alert[1]:
            return "TLS failed: the server requires a client certificate; set tls.certificate and tls.key"
    if has_certificate and (code == pycurl.E_SSL_CONNECT_ERROR or _CAUSES.get(code) == _CLOSED):
        return f"{_CAUSES[code]}; the server may have refused the client certificate"
    if "alert handshake failure" in message:
        return f"{_CAUSES[pycurl.E_SSL_CONNECT_ERROR]}; the server may require a client certificate"
    return None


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
