import json

import pytest

from shared.actions.base import Stop
from tests.actions.running import JOB_ID, MASKED, action, cause, mask, outcome, result, upper

STAMP = action("enrich", addTimestamp=True, addRequestId=True)


def schema(rules):
    return action("validate", schema=rules)


def reshape(expression):
    return action("reshape", expression=expression)


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("a", '{"a": {"b": 1} , "c":[{"a":null}]}', '{"a": M , "c":[{"a":M}]}'),
        ("a", '{"a":1,"a":2}', '{"a":M,"a":M}'),
        ("apiKey", '{"API-KEY":1,"api_key":2,"apikeys":3}', '{"API-KEY":M,"api_key":M,"apikeys":3}'),
        ("email", r'{"\u0065mail":1,"ｅmail":2}', r'{"\u0065mail":M,"ｅmail":M}'),
        ("email", '{"a":"email","b":"email.com"}', '{"a":"email","b":"email.com"}'),
        ("$.a", '{"a":1,"b":{"a":2}}', '{"a":M,"b":{"a":2}}'),
        ("$..a", '{"a":1,"b":{"a":2}}', '{"a":M,"b":{"a":M}}'),
        ("$.a", '[{"a":1},{"a":2}]', '[{"a":M},{"a":M}]'),
        ("props.build.number", '{"props":{"build.number":"7"}}', '{"props":{"build.number":M}}'),
        ("a[*].b", '{"a":[{"b":1},{"B":2}],"b":3}', '{"a":[{"b":M},{"B":M}],"b":3}'),
        ("a[1]", '{"a":[1,2]}', '{"a":[1,M]}'),
        ("card", '{"card[number]":1,"u[card]":2,"cards":3}', '{"card[number]":M,"u[card]":M,"cards":3}'),
        ("u.card", '{"u[card][number]":1,"u[cards]":2}', '{"u[card][number]":M,"u[cards]":2}'),
        ("a", r'{"Message":"{\"a\":1.0,\"b\":1.0}"}', r'{"Message":"{\"a\":\"***MASKED***\",\"b\":1.0}"}'),
    ],
)
def test_mask_hides_every_value_that_could_be_meant(field, text, expected):
    expected = expected.replace(":M", f':"{MASKED}"').replace(": M", f': "{MASKED}"').replace(",M", f',"{MASKED}"')
    assert result(text, mask(field)) == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"uppercase": True}, " STRASSE "),
        ({"lowercase": True}, " straße "),
        ({"trim": True}, "Straße"),
        ({"trim": True, "lowercase": True}, "straße"),
    ],
)
def test_transform_changes_strings_and_leaves_other_values_alone(config, expected):
    text = '{"a":" Straße ","b":[" Straße ",1,null],"c":{"a":" X "}}'
    changed = result(text, action("transform", fields=["a", "b", "c", "absent"], **config))
    assert json.loads(changed) == {"a": expected, "b": [expected, 1, None], "c": {"a": " X "}}


def test_enrich_takes_its_time_and_id_from_the_job():
    assert result("{}", STAMP) == f'{{"_timestamp":"2027-01-15T08:00:00.123Z","_requestId":"{JOB_ID}"}}'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{ "z":1.10 }', '{ "z":1.10,"a":{"b":true} }'),
        ('{"a":{"c":1}}', '{"a":{"c":1,"b":true}}'),
        ('{"a":7}', '{"a":{"b":true}}'),
        ('{"a.b":7}', '{"a.b":true}'),
        ('[{"a":[{},{"b":0}]},3]', '[{"a":[{"b":true},{"b":true}]},3]'),
    ],
)
def test_enrich_sets_a_path(text, expected):
    assert result(text, action("enrich", set={"a.b": True})) == expected


def test_enrich_fails_a_body_that_has_no_place_for_fields():
    assert cause("7", STAMP) == "enrich: fields can only be added to an object, or to the objects in an array"


def test_enrich_refuses_to_multiply_a_body():
    assert "would exceed 32 MiB" in cause(json.dumps([{}] * 400), action("enrich", set={"a": "x" * 100_000}))


def test_validate_names_every_absent_or_null_field():
    text = '{"zero":0,"no":false,"empty":"","null":null,"items":[{"sku":1},{}],"a":{"b.c":1}}'
    fields = ["zero", "no", "empty", "null", "absent", "items.sku", "items[0].sku", "a.b.c"]
    expected = "validate: required fields are absent or null: null, absent, items.sku"
    assert cause(text, action("validate", requiredFields=fields)) == expected


@pytest.mark.parametrize(
    ("rules", "text", "passes"),
    [
        ({"const": "😀"}, r'"\ud83d\ude00"', True),
        ({"const": "C:\\udata"}, r'"C:\\udata"', True),
        ({"minLength": 2, "maxLength": 2}, r'"a\ud83d"', True),
        ({"const": 9007199254740993}, "9007199254740992", False),
        ({"multipleOf": 0.01}, "19.99", True),
        ({"maximum": 1}, "1.00000000000000000001", False),
        ({"format": "email"}, '"nobody"', False),
        ({"$ref": "#"}, "{}", True),
    ],
)
def test_a_schema_judges_the_exact_value(rules, text, passes):
    assert (outcome(text, schema(rules)).stop is None) == passes


@pytest.mark.parametrize("number", ["1e999999", "1E-" + "9" * 30, "9" * 5000], ids=["huge", "tiny", "long"])
def test_a_number_too_long_for_a_schema_fails_with_that_cause(number):
    assert "a number has more than 1000 digits" in cause(f"[{number}]", schema({"type": "array"}))


def test_a_schema_error_names_the_place_and_not_the_value():
    rules = {"properties": {"a": {"items": {"type": "integer"}}}}
    assert cause('{"a":[1,"private"]}', schema(rules)) == 'validate: at a.1, the value is not of type "integer"'


def test_a_large_body_gets_only_its_first_schema_error():
    text, rules = json.dumps([1] * 50_000), {"items": {"type": "string"}}
    assert cause(text, schema(rules)) == 'validate: at 0, the value is not of type "string"'
    assert cause(text, schema({"anyOf": [rules]})) == "validate: the body does not match the schema"


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("body.zero", True),
        ("body.empty", False),
        ("body.absent", False),
        ("body.id == `9007199254740993`", True),
        ("body.id == `9007199254740992`", False),
        ("body.price > `1`", True),
        ("headers.\"x-kind\" == 'a' && query.v == '2' && eventType == 'push'", True),
    ],
)
def test_filter_ends_the_job_unless_its_expression_holds(when, holds):
    stop = outcome('{"zero":0,"empty":[],"id":9007199254740993,"price":1.10}', action("filter", when=when)).stop
    assert stop == (None if holds else Stop("filtered", f"filter: the condition {when} did not hold"))


@pytest.mark.parametrize(
    ("value", "expected"),
    [("007", "7"), ("-1.10", "-1.10"), ("0", "0"), ("NaN", "null"), ("true", "null"), ("[" * 5000, "null")],
    ids=lambda text: text[:6],
)
def test_to_number_reads_numbers_exactly_and_nothing_else(value, expected):
    assert result(json.dumps(value), reshape("[to_number(body)]")) == f"[{expected}]"


def test_an_expression_that_cannot_be_evaluated_says_why():
    assert cause("{}", reshape("length(body.a)")).startswith("reshape: length() needs string or array or object.")
    assert cause("{}", reshape("body.a")) == "reshape: the expression gave null, so there is nothing to send"


def test_each_action_works_on_the_result_of_the_one_before():
    actions = [
        action("validate", requiredFields=["name"]),
        upper("name"),
        action("filter", when="body.name == 'A'"),
        mask("email"),
        reshape("{who: body.name, to: body.email, n: body.n}"),
        action("enrich", set={"v": 2}),
    ]
    assert result('{"name":"a","email":"e","n":1E2}', *actions) == f'{{"who":"A","to":"{MASKED}","n":1E2,"v":2}}'


def test_actions_that_change_nothing_leave_the_bytes_alone():
    text = '{ "a" : "\\u0041", "n":1.0 }\n'
    assert result(text, upper("a"), mask("b"), reshape("body"), action("enrich")) == text


@pytest.mark.parametrize("step", [mask("b"), mask("a.b"), upper("a"), STAMP, reshape("[body]"), schema({})])
@pytest.mark.parametrize("text", ["[" * 199 + '{"a":"x"}' + "]" * 199, '{"a":' * 200 + "1" + "}" * 200], ids="ao")
def test_every_action_copes_with_the_deepest_body(step, text):
    assert outcome(text, step).stop is None
