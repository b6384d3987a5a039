"""Who sends a pipeline's webhooks, and the secrets that prove it."""

from __future__ import annotations

import base64
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from shared.model.base import LowerHeaderName, Model
from shared.model.secrecy import HIDDEN, Secrecy

Provider = Literal[
    "github", "gitlab", "stripe", "shopify", "slack", "twilio", "zoom", "meta", "standard", "hmac", "basic", "header"
]

# A pasted secret often ends in a newline, which would fail every signature without a visible cause.
_Secret = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_OMIT_UNSET = Field(exclude_if=lambda value: value is None)


class _Settings(NamedTuple):
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


_IDENTITY = ("id_header", "event_header")
_TIMED = _Settings(optional=("tolerance_seconds",))
# A provider that is absent here takes a secret and nothing else.
_SETTINGS: dict[Provider, _Settings] = {
    "gitlab": _TIMED,
    "stripe": _TIMED,
    "slack": _TIMED,
    "zoom": _TIMED,
    "standard": _TIMED,
    "meta": _Settings(optional=("verify_token",)),
    "hmac": _Settings(
        ("header",), ("algorithm", "encoding", "prefix", "timestamp_header", "tolerance_seconds", *_IDENTITY)
    ),
    "basic": _Settings(("username",), _IDENTITY),
    "header": _Settings(("header",), ("prefix", *_IDENTITY)),
}

# Id and event headers are stored and passed on, which would leak these or break the outgoing request.
_NEVER_PASSED_ON = frozenset(
    {"authorization", "proxy-authorization", "cookie", "host", "connection", "transfer-encoding"}
    | {"content-length", "content-type", "content-encoding"}
)
_STRIPE_API_KEYS = ("sk_live_", "sk_test_", "rk_live_", "rk_test_", "pk_live_", "pk_test_")


def standard_key(secret: str) -> bytes | None:
    """The key that a Standard Webhooks secret encodes, or None if it encodes none."""
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True) or None
    except ValueError:
        return None


class Source(Model):
    """A provider preset: how webhooks are verified, told apart and answered."""

    provider: Provider
    secret: Annotated[_Secret | Annotated[list[_Secret], Field(min_length=1, max_length=10)], Secrecy()]
    """The signing secret, token or password. With a list, any one passes, and `***#2` is the second stored."""
    tolerance_seconds: Annotated[Annotated[int, Field(ge=1, le=31_536_000)] | None, _OMIT_UNSET] = None
    """How far a signed timestamp may be from now, in either direction. 300 unless set, and 7,200 for `zoom`."""
    verify_token: Annotated[_Secret | None, _OMIT_UNSET, Secrecy()] = None
    """For `meta`: the token of the set-up handshake. If left out, it is generated, and shown once."""
    header: Annotated[LowerHeaderName | None, _OMIT_UNSET] = None
    """For `hmac` and `header`: the header that carries the signature or the secret."""
    algorithm: Annotated[Literal["sha1", "sha256", "sha512"] | None, _OMIT_UNSET] = None
    """For `hmac`: `sha256` unless set."""
    encoding: Annotated[Literal["hex", "base64"] | None, _OMIT_UNSET] = None
    """For `hmac`: `hex` unless set."""
    prefix: Annotated[Annotated[str, StringConstraints(pattern=r"^([!-~][ -~]{0,99})?$")] | None, _OMIT_UNSET] = None
    """For `hmac` and `header`: the text before the signature or the secret, such as `sha256=`."""
    timestamp_header: Annotated[LowerHeaderName | None, _OMIT_UNSET] = None
    """For `hmac`: a header with Unix seconds. When set, the signed text is `timestamp.body`."""
    username: Annotated[Annotated[str, StringConstraints(pattern=r"^[^:]*$", max_length=200)] | None, _OMIT_UNSET] = (
        None
    )
    """For `basic`: the user name. The secret is the password."""
    id_header: Annotated[LowerHeaderName | None, _OMIT_UNSET] = None
    """For `hmac`, `basic` and `header`: the header that carries the delivery id."""
    event_header: Annotated[LowerHeaderName | None, _OMIT_UNSET] = None
    """For `hmac`, `basic` and `header`: the header that carries the event type."""

    @property
    def secrets(self) -> list[str]:
        return [self.secret] if isinstance(self.secret, str) else self.secret

    @model_validator(mode="after")
    def _settings_fit_the_provider(self) -> Self:
        required, optional = _SETTINGS.get(self.provider, _Settings())
        taken = ("provider", "secret", *required, *optional)
        for name, value in self:
            if value is None and name in required:
                raise ValueError(f"{to_camel(name)} is required for the provider {self.provider}")
            if value is not None and name not in taken:
                choices = ", ".join(map(to_camel, taken[1:]))
                raise ValueError(f"{to_camel(name)} means nothing to the provider {self.provider}; it takes {choices}")
        if self.provider == "hmac" and self.tolerance_seconds and not self.timestamp_header:
            raise ValueError("toleranceSeconds needs timestampHeader")
        for name in _IDENTITY:
            if (header := getattr(self, name)) and (header == self.header or header in _NEVER_PASSED_ON):
                raise ValueError(f"{to_camel(name)} is passed on to subscribers, so it cannot be {header}")
        return self

    @model_validator(mode="after")
    def _secrets_are_well_formed(self) -> Self:
        for secret in self.secrets:
            if self.provider == "standard" and not secret.startswith(HIDDEN) and standard_key(secret) is None:
                raise ValueError("secret must be base64, with or without the prefix whsec_")
            if self.provider == "stripe" and secret.startswith(_STRIPE_API_KEYS):
                raise ValueError("secret is a Stripe API key; use the endpoint's signing secret, which starts whsec_")
        return self
