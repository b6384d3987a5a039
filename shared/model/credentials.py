"""How a delivery proves who sends it, beside Fanpost's own signature."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, StringConstraints, WithJsonSchema

from shared.model.base import NO_CONTROL_CHARACTERS, Model
from shared.model.secrecy import Secrecy
from shared.model.setting import setting
from shared.model.urls import MAX_URL_CHARS, SecretUrl, checked_http_url
from shared.providers import SIGNABLE

_Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=NO_CONTROL_CHARACTERS)
]
_Pem = Annotated[str, StringConstraints(min_length=1, max_length=100_000)]
_TokenUrl = Annotated[str, StringConstraints(max_length=MAX_URL_CHARS), AfterValidator(checked_http_url)]
# The name is checked when it is saved and not here, so that one which a later release has stored can still be read.
_SignableProvider = Annotated[
    str,
    StringConstraints(strip_whitespace=True, to_lower=True, max_length=100, pattern=NO_CONTROL_CHARACTERS),
    WithJsonSchema({"type": "string", "enum": list(SIGNABLE)}),
]


class OAuth2(Model):
    """The client credentials grant. The token is cached, and renewed when it expires or is answered with 401."""

    type: Literal["oauth2"] = setting("Type", ...)
    """The kind of authentication."""
    token_url: Annotated[_TokenUrl, SecretUrl()] = setting("Token URL", ...)
    """The token server's endpoint."""
    client_id: _Line = setting("Client id", ...)
    """The id by which the token server knows Fanpost."""
    client_secret: Annotated[_Line, Secrecy()] = setting("Client secret", ...)
    """The secret that goes with that id."""
    scope: _Line | None = setting("Scope", placeholder="Optional")
    """The scopes to ask for, separated by spaces."""
    audience: _Line | None = setting("Audience", placeholder="Optional")
    """For a token server that asks for one."""


class Tls(Model):
    """PEM text."""

    certificate: _Pem | None = setting("Client certificate")
    """The client certificate for mutual TLS, followed by any intermediate certificates."""
    key: Annotated[_Pem | None, Secrecy()] = setting("Private key")
    """The certificate's key, without a passphrase."""
    ca: _Pem | None = setting("Certificate authority")
    """The subscriber's certificate must come from this authority, in place of those that the system trusts."""


class SignAs(Model):
    """Each attempt is also signed as this provider signs, with the present time."""

    provider: _SignableProvider = setting("Provider", ...)
    """The provider whose signature the handler checks."""
    secret: Annotated[_Line, Secrecy()] = setting("Secret", ...)
    """The secret that the subscriber's handler checks with."""
