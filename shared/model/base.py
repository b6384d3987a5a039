"""What all models have in common."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from shared.ids import ID_PATTERN
from shared.model.secrecy import secret_fields


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        markers = secret_fields(type(self))
        for name, value in super().__repr_args__():
            yield name, markers[name].hidden(value) if name in markers else value


NO_CONTROL_CHARACTERS = r"^[^\x00-\x1f\x7f]*$"
NO_NUL = r"^[^\x00]*$"

HeaderName = Annotated[str, StringConstraints(pattern=r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$", max_length=200)]
LowerHeaderName = Annotated[HeaderName, AfterValidator(str.lower)]
FieldPath = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=NO_CONTROL_CHARACTERS)
]
Id = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=f"^{ID_PATTERN}$")]

_DATETIME = TypeAdapter(datetime)


def _moment(value: Any) -> datetime:
    """Reads a time, as UTC unless it has a zone. The + of a zone arrives as a space in a query string."""
    if isinstance(value, str):
        with suppress(ValidationError):
            value = _DATETIME.validate_python(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", value.strip()))
    if not isinstance(value, datetime):
        raise ValueError("must be a time such as 2027-01-31T12:00:00Z")
    return value if value.tzinfo else value.replace(tzinfo=UTC)


Time = Annotated[datetime, BeforeValidator(_moment)]
