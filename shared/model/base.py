"""What all models have in common."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints
from pydantic.alias_generators import to_camel

HIDDEN = "***"
"""Stands for a secret in what the API answers. Sent back, it means "keep what is stored"."""


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


HeaderName = Annotated[str, StringConstraints(pattern=r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$", max_length=200)]
LowerHeaderName = Annotated[HeaderName, AfterValidator(str.lower)]
FieldPath = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
