"""The flags for a subscriber's OAuth2, TLS and provider's signature, whose values may come from files."""

from __future__ import annotations

from typing import Any

import click

from fanpost.client.api import Record
from fanpost.commands.client_command import together
from fanpost.commands.values import given_pem, given_secret

sign_as_options = together(
    click.option("--sign-as", metavar="PROVIDER", help="Also sign as this provider does, such as stripe or github."),
    click.option(
        "--sign-as-secret", type=given_secret, metavar="SECRET", help="What the handler checks with: text, @FILE or -."
    ),
)
credential_options = together(
    click.option("--oauth2-token-url", metavar="URL", help="Get a bearer token here, with client credentials."),
    click.option("--oauth2-client-id", metavar="ID", help="The client id for that token."),
    click.option(
        "--oauth2-client-secret", type=given_secret, metavar="SECRET", help="The client secret, as text, @FILE or -."
    ),
    click.option("--oauth2-scope", metavar="SCOPE", help="The scopes to ask for, separated by spaces."),
    click.option("--oauth2-audience", metavar="AUDIENCE", help="For a token server that asks for one."),
    click.option("--tls-certificate", type=given_pem, metavar="FILE", help="A client certificate in PEM."),
    click.option("--tls-key", type=given_pem, metavar="FILE", help="Its private key in PEM, without a passphrase."),
    click.option("--tls-ca", type=given_pem, metavar="FILE", help="Trust only this certificate authority, in PEM."),
    sign_as_options,
)

_FIELD_OF_FLAG = {
    "oauth2_token_url": "auth.tokenUrl",
    "oauth2_client_id": "auth.clientId",
    "oauth2_client_secret": "auth.clientSecret",
    "oauth2_scope": "auth.scope",
    "oauth2_audience": "auth.audience",
    "tls_certificate": "tls.certificate",
    "tls_key": "tls.key",
    "tls_ca": "tls.ca",
    "sign_as": "signAs.provider",
    "sign_as_secret": "signAs.secret",
}


def given_credentials(given: Record) -> list[tuple[str, Any]]:
    """Returns the dotted fields that the flags set."""
    fields = [(field, given[flag]) for flag, field in _FIELD_OF_FLAG.items() if given[flag] is not None]
    return [("auth.type", "oauth2"), *fields] if any(field.startswith("auth.") for field, _ in fields) else fields
