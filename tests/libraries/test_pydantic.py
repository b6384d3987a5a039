"""These tests fail if pydantic changes the labels or messages that shared/model/problems.py relies on."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, ValidationError, create_model

from shared.model.base import Model, Name
from shared.model.problems import problems_of


def refuse(_):
    raise ValueError("is refused")


@pytest.mark.parametrize(
    ("kind", "value", "problem"),
    [
        (Name | list[Name], 1, ("field", "should be a valid string")),
        (Annotated[str, AfterValidator(refuse)] | list[str], "a", ("field", "is refused")),
        (dict[Name, str], {"a\n1": ""}, ("field.a\n1", "must not hold control characters")),
    ],
    ids=["union", "validator", "key"],
)
def test_a_problem_names_the_field_and_no_type(kind, value, problem):
    with pytest.raises(ValidationError) as raised:
        create_model("Example", __base__=Model, field=kind)(field=value)
    assert problems_of(raised.value) == [problem]
