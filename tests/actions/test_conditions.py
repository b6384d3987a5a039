import json

import pytest

from shared.expressions.analysis import references
from shared.expressions.evaluation import evaluate
from tests.actions.running import action, mask, outcome, result

EVENTS = b'[{"event":"open"}, {"event":"bounce","n":1.10}, 3, {"event":"bounce"}]'


@pytest.mark.parametrize("name", ['"X-Kind"', '"x-kind"', "x_kind", "X_KIND"])
def test_a_header_is_found_in_any_spelling(name):
    assert outcome("{}", action("filter", when=f"headers.{name} == 'a'")).stop is None


@pytest.mark.parametrize("number", ["12345678901234567.89", "0.12345678901234567891", "1e400"])
def test_a_constant_that_no_float_holds_is_not_rounded(number):
    assert outcome(f'{{"n":{number}}}', action("filter", when=f"body.n == `{number}`")).stop is None
    expression = f'[`{number}`, `{{"\\`": {number}}}`]'
    assert result("{}", action("reshape", expression=expression)) == f'[{number},{{"`":{number}}}]'


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("body.s[:2]", "aé"),
        ("body.s[-2:]", "😀d"),
        ("body.s[:99]", "aé😀d"),
        ("body.l[:1].s[:1]", ["x"]),
        ("body.n[:1]", None),
    ],
)
def test_a_string_can_be_sliced(expression, expected):
    text = '{"s":"aé😀d","l":[{"s":"xy"}],"n":1}'
    assert json.loads(result(text, action("reshape", expression=f"{{v: {expression}}}"))) == {"v": expected}


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("body.event == 'bounce'", '[{"event":"bounce","n":1.10},{"event":"bounce"}]'),
        ("body.event != 'bounce' && eventType == 'push'", '[{"event":"open"},3]'),
        ("body.event != 'other'", EVENTS.decode()),
        ("body[?event == 'bounce']", EVENTS.decode()),
        ("body.events || body[?event == 'open']", EVENTS.decode()),
        ("type(body) == 'array' || body.event == 'x'", EVENTS.decode()),
        ("body[0].event == 'open' && length(body) == `4`", EVENTS.decode()),
    ],
)
def test_a_filter_that_reads_fields_by_name_keeps_the_elements_for_which_it_holds(when, expected):
    assert result(EVENTS.decode(), action("filter", when=when)) == expected


def test_each_subscriber_gets_the_elements_that_its_when_keeps_also_in_a_retry_and_a_replay(gateway, receiver):
    bounces, others, everything, nothing = receiver.endpoint(500, 200), *(receiver.endpoint() for _ in range(3))
    whens = {bounces: "body.event == 'bounce'", others: "body.event != 'bounce'", everything: None, nothing: "body.x"}
    entries = [{"url": endpoint.url, "when": when} for endpoint, when in whens.items()]
    pipeline = gateway.pipeline(*entries, retry={"initialDelaySeconds": 0})
    job = gateway.finished(gateway.send(pipeline, EVENTS))
    assert [each["elements"] for each in job["subscribers"]] == [[1, 3], [0, 2], None]
    gateway.call("POST", f"/jobs/{job['id']}/replay", {"all": True})
    gateway.finished(job["id"])
    assert [request.body for request in bounces.requests] == [b'[{"event":"bounce","n":1.10},{"event":"bounce"}]'] * 3
    assert [request.body for request in others.requests] == [b'[{"event":"open"},3]'] * 2
    assert ([request.body for request in everything.requests], nothing.requests) == ([EVENTS] * 2, [])


def test_elements_are_selected_from_a_large_array_too(gateway, receiver):
    endpoint = receiver.endpoint()
    gateway.send(gateway.pipeline({"url": endpoint.url, "when": "body.n > `19998`"}), [{"n": n} for n in range(20_000)])
    assert endpoint.one().json == [{"n": 19_999}]


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        *(
            (each, False)
            for each in ("headers.from == 'ops@a.test'", "eventType == 'body*'", "headers.body", "query.*")
        ),
        *((each, True) for each in ("body", "@", "*", "keys(@)", "[body][0]", "@.body.a", "headers.a || body.b")),
    ],
)
def test_an_expression_reads_the_body_only_if_its_syntax_says_so(expression, reads):
    assert references(expression).reads_body == reads


def test_a_pipeline_whose_conditions_look_only_at_headers_takes_any_body(gateway, receiver):
    endpoint = receiver.endpoint()
    subscriber = {"url": endpoint.url, "when": "headers.from == 'ops@example.com'"}
    pipeline = gateway.pipeline(subscriber, actions=[action("filter", when="headers.from != 'somebody'")])
    gateway.send(pipeline, b"<xml/>", content_type="text/xml", headers={"From": "ops@example.com"})
    assert (endpoint.one().body, endpoint.one().headers["content-type"]) == (b"<xml/>", "text/xml")


@pytest.mark.parametrize(
    ("step", "content_type"),
    [(mask("a"), "application/cloudevents+json"), (action("reshape", expression="[body.a]"), "application/json")],
)
def test_an_edited_body_keeps_its_type_and_a_new_one_is_plain_json(gateway, receiver, step, content_type):
    endpoint = receiver.endpoint()
    gateway.send(gateway.pipeline(endpoint, actions=[step]), b'{"a":1}', content_type="application/cloudevents+json")
    assert endpoint.one().headers["content-type"] == content_type


@pytest.mark.parametrize("path", ["body.test", "body.a.b", "body.items[0]", "body.items[*].x", "body.items[?x].x"])
def test_a_negation_covers_the_whole_path_behind_it(path):
    present = {"test": True, "a": {"b": 1}, "items": [{"x": 1}]}
    for body, expected in ((present, False), ({"id": 1}, True)):
        assert evaluate(f"!{path}", {"body": body, "headers": {}}) is expected
        assert evaluate(f"!!{path}", {"body": body, "headers": {}}) is not expected
