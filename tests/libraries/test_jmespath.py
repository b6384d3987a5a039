"""These tests fail if jmespath changes what shared/expressions relies on."""

import pytest

from shared.body.values import dump, parse
from shared.expressions.analysis import references
from shared.expressions.checks import checked
from shared.expressions.evaluation import evaluate

SCOPE = {
    "body": parse('{"price": -1.10, "name": "abcdef", "items": [{"cost": 2.50}, {"cost": 1.0}]}'),
    "headers": {"x-tenant": "acme"},
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("abs(body.price)", "1.1"),
        ("sort(body.items[*].cost)", "[1.0,2.50]"),
        ("max_by(body.items, &cost).cost", "2.50"),
        ("to_string(body.price)", '"-1.10"'),
    ],
)
def test_functions_take_numbers_that_keep_their_text(expression, expected):
    assert dump(evaluate(expression, SCOPE)) == expected


@pytest.mark.parametrize(("expression", "expected"), [("body.name[1:3]", "bc"), ('headers."X-Tenant"', "acme")])
def test_the_overridden_visitors_are_called(expression, expected):
    assert evaluate(expression, SCOPE) == expected


@pytest.mark.parametrize(
    "expression",
    ["body.a", "body[0].a", "body | a", "body[*].a", "body.*.a", "body[?a].b", "body[].a", "map(&a, body)"],
)
def test_only_the_start_of_a_path_must_be_a_root(expression):
    assert checked(expression) == expression
    assert references(expression).reads_body
    with pytest.raises(ValueError, match="starts from 'payload'"):
        checked(expression.replace("body", "payload"))


def test_paths_and_comparisons_are_read_from_the_syntax_tree():
    found = references("body.user.id == `7` && starts_with(headers.from, 'ops') && body.items[0]")
    assert found.paths == {("body", "user", "id"), ("headers", "from"), ("body", "items")}
    assert found.comparisons == [(("body", "user", "id"), 7), (("headers", "from"), "ops")]
    assert found.arrays == {("body", "items")}


def test_calls_are_checked_against_the_function_table():
    assert checked("not_null(body.a, body.b, body.c)")
    with pytest.raises(ValueError, match="with 2 arguments, but it takes 1"):
        checked("length(body, body)")
    with pytest.raises(ValueError, match=r"unknown function size\(\); the functions are abs, "):
        checked("size(body)")


def test_the_added_rules_of_the_parser_bind_between_comparisons_and_projections():
    assert evaluate("length(body.items[]) + `1` * `2` == `4`", SCOPE) is True
