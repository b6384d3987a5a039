"""Tells a broker's refusals apart, and puts them in plain words. Its own texts and aiormq's may quote the login."""

from __future__ import annotations

import re
import ssl

from aiormq import exceptions as amqp

NOT_AMQP = "The server did not answer as a RabbitMQ does: check the port, and whether it takes amqp:// or amqps://"
_CAUSES: dict[type[BaseException], str] = {
    amqp.ProbableAuthenticationError: "The broker refused the login: check the user and the password",
    amqp.AuthenticationError: "The broker does not offer this login: by password, or by certificate without one",
    amqp.ProtocolSyntaxError: NOT_AMQP,
}
_NOT_ALLOWED = {
    "not found": "The virtual host does not exist",
    "refused for user": "No permission: the user has no access to the virtual host",
    "limit": "The broker has reached its limit of connections",
}


def is_nack(error: BaseException | None) -> bool:
    """A PublishError is a returned message instead, which reached no queue."""
    return isinstance(error, amqp.DeliveryError) and not isinstance(error, amqp.PublishError)


def refusal_cause(error: BaseException) -> str | None:
    if isinstance(error, amqp.ConnectionNotAllowed):
        # The names of the user and the virtual host stand in quotes, and may hold the same words.
        text = re.sub(r"'[^']*'", "", str(error))
        return next((cause for words, cause in _NOT_ALLOWED.items() if words in text), "The broker refused access")
    if isinstance(error, amqp.ConnectionClosed):
        return "The broker closed the connection: its log says why"
    return next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), None)


def tls_cause(error: BaseException, *, is_opening_tls: bool) -> str | None:
    """aiormq wraps the errors of an open socket. In TLS 1.3, that is where a client certificate is refused.

    The broker then closes a socket that has unread data, and the reset that follows may overtake its alert.
    """
    error = error.__cause__ or error
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = "it is for another host name" if "mismatch" in error.verify_message else error.verify_message
        return f"TLS failed: the certificate was refused ({problem})"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: the handshake did not succeed ({(error.reason or 'no reason').lower().replace('_', ' ')})"
    if is_opening_tls and isinstance(error, ConnectionResetError | BrokenPipeError):
        return "TLS failed: the server reset the connection; it may require a client certificate, or another one"
    return None
