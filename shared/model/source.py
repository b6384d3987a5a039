"""Who sends a pipeline's webhooks, and the secrets that prove it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from shared.bounds import REPEAT_WINDOW_S
from shared.model.base import NO_CONTROL_CHARACTERS, LowerHeaderName, Model
from shared.model.headers import TRANSPORT_HEADERS
from shared.model.secrecy import HIDDEN, Secrecy
from shared.model.setting import setting
from shared.providers import PRESETS, Preset
from shared.providers.scheme import DEFAULT_ALGORITHM, DEFAULT_ENCODING
from shared.signatures import DEFAULT_TOLERANCE_S

if TYPE_CHECKING:
    Provider = str
else:
    Provider = Literal[tuple(PRESETS)]

# A pasted secret often ends in a newline, which would fail every signature without a visible cause.
_Secret = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Prefix = Annotated[str, StringConstraints(pattern=r"^([!-~][ -~]{0,99})?$")]
_ItemKey = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_.-]{1,50}$")]
# A line break is stored as \n, because the dashboard's one-line field would drop it.
_SignedText = Annotated[
    str,
    StringConstraints(min_length=1, max_length=500, pattern=NO_CONTROL_CHARACTERS),
    BeforeValidator(lambda text: text.replace("\n", r"\n") if isinstance(text, str) else text),
]
_Topic = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400, pattern=NO_CONTROL_CHARACTERS)
]
_Username = Annotated[str, StringConstraints(pattern=r"^[^:]*$", max_length=200)]

# The id and event headers are stored and passed on. One of these would leak a credential or break the delivery.
_NEVER_PASSED_ON = TRANSPORT_HEADERS | {"authorization", "proxy-authorization", "cookie"}


def _optional(label: str, **more: Any) -> Any:
    """Returns a setting that is left out of a dump while it is unset, because most providers do not take it."""
    return setting(label, exclude_if=lambda value: value is None, **more)


def _provider_schema(preset: type[Preset]) -> dict[str, Any]:
    return {
        "title": preset.title,
        "takesSecret": preset.takes_secret,
        "required": [*map(to_camel, preset.required_settings)],
        "optional": [*map(to_camel, preset.optional_settings)],
        "fallbacks": {"toleranceSeconds": preset.default_tolerance_s},
    }


class Source(Model):
    """A provider preset and its settings. `x-providers` lists the settings that each provider takes."""

    model_config = ConfigDict(
        json_schema_extra={"x-providers": {name: _provider_schema(preset) for name, preset in PRESETS.items()}}
    )

    provider: Provider
    """The name of a preset, such as github."""
    secret: Annotated[_Secret | Annotated[list[_Secret], Field(min_length=1, max_length=10)] | None, Secrecy()] = Field(
        None, exclude_if=lambda value: value is None
    )
    """The signing secret, public key, token or password. Any one of a list passes; `***#2` is the second stored."""
    tolerance_seconds: int | None = _optional(
        "Timestamp tolerance (s)", fallback=DEFAULT_TOLERANCE_S, ge=1, le=31_536_000
    )
    """How far a signed timestamp may be from now, in either direction."""
    verify_token: Annotated[_Secret | None, Secrecy()] = _optional(
        "Verify token", placeholder="Leave it empty to have one generated."
    )
    """The token of the set-up handshake. A generated one is shown once."""
    topics: Annotated[list[_Topic], Field(min_length=1, max_length=100)] | None = _optional("Topics", metavar="ARN")
    """The topics whose messages are accepted."""
    header: LowerHeaderName | None = _optional("Header")
    """The header that carries the signature or the secret."""
    algorithm: Literal["sha1", "sha256", "sha512"] | None = _optional("Algorithm", fallback=DEFAULT_ALGORITHM)
    """The hash function of the HMAC."""
    encoding: Literal["hex", "base64"] | None = _optional("Encoding", fallback=DEFAULT_ENCODING)
    """How the signature is written."""
    prefix: _Prefix | None = _optional("Prefix")
    """The text before the signature or the secret, such as sha256=."""
    signed_text: _SignedText | None = _optional("Signed text", placeholder="{body}, or {timestamp}.{body} if timed")
    """What the sender signs: a pattern over {body}, {timestamp}, {method}, {url} and {header.NAME}."""
    signature_key: _ItemKey | None = _optional("Signature key")
    """The name of the signature in a header that is a list, such as h1 in ts=1;h1=ab."""
    timestamp_key: _ItemKey | None = _optional("Timestamp key")
    """The name of the timestamp in that header, such as ts."""
    timestamp_header: LowerHeaderName | None = _optional("Timestamp header")
    """A header with the time of signing, in Unix seconds or milliseconds, or in RFC 3339."""
    username: _Username | None = _optional("User name")
    """The secret is this user's password."""
    id_header: LowerHeaderName | None = _optional("Delivery id header")
    """The header that carries the delivery id."""
    event_header: LowerHeaderName | None = _optional("Event type header")
    """The header that carries the event type."""

    @property
    def secrets(self) -> list[str]:
        return [self.secret] if isinstance(self.secret, str) else self.secret or []

    def without_secrets(self) -> Self:
        """Stored jobs still need the provider, so its secret is replaced and not removed."""
        secret = self.secret and PRESETS[self.provider].random_secret()
        return self.model_copy(update={"secret": secret, "verify_token": None})

    @model_validator(mode="after")
    def _settings_fit_the_provider(self) -> Self:
        preset = PRESETS[self.provider]
        required = (*["secret"] * preset.takes_secret, *preset.required_settings)
        taken = ("provider", *required, *preset.optional_settings)
        for name, value in self:
            if value is None and name in required:
                raise ValueError(f"{to_camel(name)} is required for the provider {self.provider}")
            if value is not None and name not in taken:
                choices = ", ".join(map(to_camel, taken[1:]))
                raise ValueError(f"{to_camel(name)} means nothing to the provider {self.provider}; it takes {choices}")
        preset.check_settings(self)
        if preset.signs_only_id and (self.tolerance_seconds or 0) > REPEAT_WINDOW_S:
            raise ValueError(
                f"toleranceSeconds may be {REPEAT_WINDOW_S} at most, because {preset.title}'s signature fits any "
                "body, and a repeat is recognised for only that long"
            )
        for name in ("id_header", "event_header"):
            if (header := getattr(self, name)) and (header == self.header or header in _NEVER_PASSED_ON):
                raise ValueError(f"{to_camel(name)} is passed on to subscribers, so it cannot be {header}")
        return self

    @model_validator(mode="after")
    def _secrets_are_well_formed(self) -> Self:
        for secret in self.secrets:
            if not secret.startswith(HIDDEN):
                PRESETS[self.provider].check_secret(secret)
        return self
