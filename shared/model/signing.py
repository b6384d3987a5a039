"""A request to sign a webhook as a pipeline's provider would."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, StringConstraints

from shared.model.base import NO_CONTROL_CHARACTERS, LowerHeaderName, Model
from shared.model.secrecy import Secrecy

_Secret = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=NO_CONTROL_CHARACTERS)
]


class WebhookToSign(Model):
    body: str = Field("", json_schema_extra={"contentEncoding": "base64"})
    """The webhook's body, in base64."""
    headers: dict[LowerHeaderName, str] = {}
    """The headers that will be sent, since some providers sign them too."""
    secret: Annotated[_Secret | None, Secrecy()] = None
    """A secret to use in place of the newest stored one. It is required if the provider sends the secret itself."""


class Signature(Model):
    headers: dict[str, str]
    """To be added to a POST to the pipeline's `sourceUrl`."""
