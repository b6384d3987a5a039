import json
from fractions import Fraction
from functools import partial

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.body.values import dump, parse
from shared.expressions.analysis import references
from shared.expressions.checks import checked
from shared.expressions.evaluation import evaluate
from shared.expressions.work_limit import ExpressionFailed, NeedsSandbox, inline, unlimited

BODY = parse(
    '{"a":0.1,"b":0.2,"price":19.99,"cents":1999,"id":9223372036854775808,"huge":1e999999,"s":" Ab,c,Ab ",'
    '"items":[{"k":"x","n":2,"p":1.10},{"k":"y","n":3,"p":2}],"a+b":5,'
    r'"Message":"\ufeff{\"n\": 1.10, \"id\": 12345678901234567890.5}"}'
)


def value_of(expression, body=BODY):
    return dump(evaluate(checked(expression), {"body": body, "headers": {}, "query": {}, "eventType": None}))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("body.a + body.b", "0.3"),
        ("body.a+body.b == `0.3`", "true"),
        ("body.b-body.a", "0.1"),
        ("body.price * `3`", "59.97"),
        ("body.cents / `100`", "19.99"),
        ("`1000` / `10`", "100"),
        ("`1` / `3`", "0." + "3" * 28),
        ("body.id + `1`", "9223372036854775809"),
        ("`0.12345678901234567890123` * `10`", "1.23456789012345678901230"),
        ("[`-7` // `2`, `-7` % `2`, `7.5` % `-2`]", "[-4,1,-0.5]"),
        ("`1` + `2` * `3` - `4` - -body.a", "3.1"),
        ("(`1` + `2`) × `3`", "9"),
        ("body.items[0].n * body.items[-1].n", "6"),
        ("body.items[?n * p > `3`].k", '["y"]'),
        ("sum(map(&n * p, body.items))", "8.2"),
        ("[sum([body.a, body.b]), avg([body.a, body.b]), sum(`[]`), avg(`[1, 3]`)]", "[0.3,0.15,0,2.0]"),
        ("[body.\"a+b\", 'a + b/c', `\"-%\"`, 'it\\'s +']", '[5,"a + b/c","-%","it\'s +"]'),
        ("[lower(body.s), upper(body.s)]", '[" ab,c,ab "," AB,C,AB "]'),
        ("[trim(body.s), trim_left(body.s, ' A'), trim_right(body.s)]", '["Ab,c,Ab","b,c,Ab "," Ab,c,Ab"]'),
        ("[split(body.s, ',')[1], split('a,b,c', ',', `1`), split('abc', '', `1`)]", '["c",["a","b,c"],["a","bc"]]'),
        ("[replace(body.s, 'Ab', '-'), replace('aaa', 'a', 'b', `2`)]", '[" -,c,- ","bba"]'),
        ("[pad_left('7', `3`, '0'), pad_right('abc', `2`)]", '["007","abc"]'),
        ("[find_first(body.s, 'Ab'), find_last(body.s, 'Ab'), find_first(body.s, 'Ab', `7`)]", "[1,6,null]"),
        ("from_items(zip(body.items[*].k, body.items[*].p))", '{"x":1.10,"y":2}'),
        ("items(group_by(body.items, &k))[1]", '["y",[{"k":"y","n":3,"p":2}]]'),
        ("parse_json(body.Message)", '{"n":1.10,"id":12345678901234567890.5}'),
        ("parse_json(body.Message).id * `2`", "24691357802469135781.0"),
    ],
)
def test_an_expression_gives(expression, expected):
    assert value_of(expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("floor(body.ns / `1000000000`)", "1700000000"),
        ("ceil(body.id / `10`)", "123456789012345679"),
        ("abs(body.id / `-10`)", "123456789012345678.9"),
        ("avg([body.id, body.id + `1`])", "1234567890123456789.5"),
        ("body.id / `10` < (body.id + `1`) / `10`", "true"),
        ("max([body.near, body.tenth]) == body.tenth", "false"),
        ("[body.tenth == `0.1`, abs(body.tenth), avg(`[1, 0, 0]`), floor(`-0.5`)]", "[true,0.1,0.3333333333333333,-1]"),
    ],
)
def test_functions_and_comparisons_keep_every_digit(expression, expected):
    body = '{"ns": 1700000000999999999, "id": 1234567890123456789, "tenth": 0.10, "near": 0.1000000000000000000001}'
    assert dump(evaluate(expression, {"body": parse(body), "headers": {}})) == expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("body.a / `0`", "divides by zero"),
        ("body.s + body.a", "needs numbers, but got a string"),
        ("body.nothing * `2`", "an absent field"),
        ("body.huge + `1`", "more than 1,000 digits"),
        ("parse_json(body.s)", "not valid JSON"),
        ("parse_json('NaN')", "not valid JSON"),
        ("pad_left('', `1e15`)", "more than 33,554,432 characters"),
        ("split(body.s, ',', `-1`)", "not negative"),
        ("lower(body.nothing)", r"lower\(\) needs string"),
    ],
)
def test_a_failure_names_its_cause(expression, cause):
    with pytest.raises(ExpressionFailed, match=cause):
        unlimited(partial(value_of, expression))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("body.a / 100", "a number goes in `backticks`, at position 9"),
        ("body.a -1", "a number goes in `backticks`, at position 7"),
        ("body.a +", "ends too early, at position 8"),
        ("body.a * / body.b", "position 9"),
        ("headers.x-tenant", "double quotes.*position 9"),
        ("body.a + total", "'total' at position 9"),
        ("body.s + 'x'", "position 7.*join"),
        ("[lowercase(body.s)]", "position 1, the unknown function"),
        ("split(body.s)", "position 0 with 1 arguments, but it takes 2 to 3"),
    ],
)
def test_a_mistake_is_refused_with_its_position(expression, message):
    with pytest.raises(ValueError, match=message):
        checked(expression)


DOUBLED = "[body, body]" + " | [@, @]" * 60


@pytest.mark.parametrize(
    "expression",
    [
        DOUBLED,
        f"length(to_string({DOUBLED}))",
        f"({DOUBLED}) == ({DOUBLED})",
        "length([body]" + " | [@, @][]" * 60 + ")",
        "length(body.s" + " | replace(@, 'b', 'bb')" * 60 + ")",
        "length(body.s" + " | join(@, [@, @])" * 60 + ")",
        "length(pad_left('', `30000000`))",
    ],
    ids=range(7),
)
def test_work_without_bound_leaves_the_event_loop_or_fails(expression):
    with pytest.raises(NeedsSandbox):
        inline(partial(value_of, expression))
    with pytest.raises(ExpressionFailed, match=r"too much work|more than 33,554,432"):
        value_of(expression)


def test_references_reach_into_arithmetic_and_functions():
    found = references("body.a * -body.b > `1` && lower(body.c || '') == 'x' && parse_json(headers.d).e")
    assert found.paths == {("body", "a"), ("body", "b"), ("body", "c"), ("headers", "d")}
    assert (found.operands, found.comparisons) == ({("body", "a"), ("body", "b")}, [(("body", "c"), "x")])
    assert not references("to_number(query.n) * `2` > `1`").reads_body


NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?(e-?[0-9]{1,2})?", fullmatch=True)


@given(NUMBERS, NUMBERS)
def test_arithmetic_agrees_with_fractions(first, second):
    body, a, b = parse(f'{{"a":{first},"b":{second}}}'), Fraction(first), Fraction(second)
    expected = {"+": a + b, "-": a - b, "*": a * b} | ({"//": a // b, "%": a % b} if b else {})
    assert {name: Fraction(value_of(f"body.a {name} body.b", body)) for name in expected} == expected
    if b:
        assert abs(Fraction(value_of("body.a / body.b", body)) - a / b) <= abs(a / b) / 10**27


STEPS = [".a", ".l", ".*", "[*]", "[]", "[-1]", "[?a]", "[?a > `-1`]", " | *", " | [*]", ".[*, a]", ".{x: *}", '."-"']
STEPS += [" || '+'", " && @", " == `1`", " | not_null(*, @)", " | to_array(@)", ".*.*"]


@given(st.lists(st.sampled_from(STEPS), max_size=5))
def test_an_expression_without_arithmetic_means_what_it_does_to_the_library(steps):
    body = {"a": {"a": 1, "-": 2}, "l": [{"a": 1, "l": [[1], [2]]}, {"a": 0}, [3]]}
    expression, scope = "body" + "".join(steps), {"body": body, "headers": {}}
    try:
        expected = jmespath.search(expression, scope)
    except jmespath.exceptions.ParseError:
        with pytest.raises(ValueError, match="not valid JMESPath"):
            checked(expression)
    else:
        assert json.loads(dump(evaluate(expression, scope))) == expected
