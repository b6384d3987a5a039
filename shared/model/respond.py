"""The answer that a pipeline gives to an accepted webhook."""

from __future__ import annotations

import re
from typing import Annotated, Self

from pydantic import StringConstraints, model_validator

from shared.model.base import Model
from shared.model.setting import setting

DEFAULT_STATUS = 200
STATUSES_WITHOUT_BODY = (204, 205)

_MediaType = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[A-Za-z0-9.+-]+/[A-Za-z0-9.+-]+( *;[ -~]*)?$"),
]


class Respond(Model):
    status: int | None = setting("Status", fallback=DEFAULT_STATUS, ge=200, le=299)
    """The status code."""
    body: str | None = setting("Body", placeholder="The usual receipt", max_length=10_000)
    """Without it, the usual receipt is sent."""
    content_type: _MediaType | None = setting("Content type", placeholder="As the body: JSON or plain text")
    """Without it, the body goes out as JSON or as plain text, whichever it is."""

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.status in STATUSES_WITHOUT_BODY and self.body:
            raise ValueError(f"an answer with the status {self.status} has no body; choose 200")
        if self.content_type and self.body is None:
            raise ValueError('contentType needs a body; give "" for an empty one')
        has_other_charset = re.search(r'charset\s*=\s*+"?+(?!utf-?8)', self.content_type or "", re.IGNORECASE)
        if has_other_charset and not (self.body or "").isascii():
            raise ValueError("the body is sent in UTF-8, but contentType names another charset")
        return self
