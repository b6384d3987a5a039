import pytest

from tests.actions.running import action

URL = "http://127.0.0.1:9/"


def refusal(response):
    assert response.status_code == 400, response.text
    first = response.json()["error"]["details"][0]
    return first["field"], first["message"]


def subscriber(**fields):
    return {"subscribers": [{"url": URL, **fields}]}


def only(type_, **config):
    return {"actions": [action(type_, **config)]}


@pytest.mark.parametrize(
    ("given", "field", "words"),
    [
        ({"name": " "}, "name", "at least 1"),
        ({"name": 7}, "name", "string"),
        ({"name": "a\0"}, "name", "control characters"),
        ({"name": "\ud83d"}, "name", "surrogate"),
        ({"colour": 1}, "colour", "not a known field"),
        ({"subscriber_urls": []}, "subscriber_urls", "not a known field"),
        ({"actionType": ""}, "actionType", "must be one of"),
        ({"actionConfig": {"fields": ["a"]}}, "actionType", "required"),
        (only("mask", fields="a"), "actions[0].config.fields", "list"),
        (only("mask", fields=["a"], field="b"), "actions[0].config.field", "not a known field"),
        (only("transform", fields=["a"]), "actions[0].config", "uppercase, lowercase or trim"),
        (only("validate", schema={"type": "nope"}), "actions[0].config.schema", "not a valid JSON Schema at type"),
        (only("filter", when="body.a =="), "actions[0].config.when", "position 9"),
        (only("filter", when=r'body "\ud800"'), "actions[0].config.when", "position 5"),
        (only("filter", when="ref == 'a'"), "actions[0].config.when", "only body, headers"),
        (only("reshape", expression="nope(body)"), "actions[0].config.expression", "unknown function"),
        (only("reshape", expression="(" * 5000), "actions[0].config.expression", "nested too deeply"),
        ({"subscriberUrls": [URL, "ftp://127.0.0.1"]}, "subscriberUrls[1]", "http://"),
        ({"subscriberUrls": ["http://127.0.0.1:99999"]}, "subscriberUrls[0]", "port"),
        ({"subscriberUrls": ["http://"]}, "subscriberUrls[0]", "host"),
        ({"subscriberUrls": ["http://10.0.0.7/x"], "dryRun": True}, "subscriberUrls[0]", "FANPOST_ALLOW_NETWORKS"),
        ({"subscriberUrls": [], "subscribers": []}, "subscribers", "cannot be combined"),
        (subscriber(timeoutSeconds=0), "subscribers[0].timeoutSeconds", "greater than 0"),
        (subscriber(paused="yes"), "subscribers[0].paused", "boolean"),
        (subscriber(when="body."), "subscribers[0].when", "JMESPath"),
        (subscriber(headers={"Host": "h"}), "subscribers[0].headers.Host", "set by Fanpost"),
        (subscriber(headers={"X-A": "a\r\nb"}), "subscribers[0].headers.X-A", "control characters"),
        (subscriber(headers={"X-A": "***"}), "subscribers[0].headers.X-A", "no value is stored"),
        (subscriber(secret="short"), "subscribers[0].secret", "whsec_"),
        ({"source": {"provider": "nope", "secret": "s"}}, "source.provider", "'github'"),
        ({"source": {"provider": "github", "secret": "***"}}, "source.secret", "no such secret is stored"),
        ({"forwardHeaders": ["Authorization"]}, "forwardHeaders[0]", "credentials"),
    ],
)
def test_an_invalid_pipeline_is_refused_by_field(gateway, given, field, words):
    named, message = refusal(gateway.request("POST", "/pipelines", {"name": "invalid"} | given))
    assert named == field
    assert words in message
    assert gateway.count("pipelines where name = 'invalid'") == 0


@pytest.mark.parametrize(
    ("body", "field"), [(b"", "name"), (b"[]", "body"), (b'{"name":"n","retry":{"maxAttempts":1e999}}', "retry")]
)
def test_a_body_that_is_no_pipeline_is_refused(gateway, body, field):
    assert refusal(gateway.request("POST", "/pipelines", data=body))[0] == field


@pytest.mark.parametrize(
    "query", ["limit=0", "offset=-1", "status=done", "pipelineId=7", "since=yesterday", "deliveryId=%00", "colour=red"]
)
def test_an_invalid_query_is_refused_by_parameter(gateway, query):
    assert refusal(gateway.request("GET", f"/jobs?{query}"))[0] == query.partition("=")[0]


@pytest.mark.parametrize("url", [URL + "a" * 1500, "http://my_receiver:8080/x", URL + "hook?sp=%2Fa%2Fb&sig=x%2By"])
def test_an_unusual_url_is_valid_and_kept_as_written(gateway, url):
    assert gateway.pipeline(url, dryRun=True)["subscribers"][0]["url"] == url


def test_a_filter_with_two_values_is_refused_and_not_read_as_the_last(gateway):
    response = gateway.request("GET", "/jobs?status=failed&status=cancelled")
    assert (response.status_code, response.json()["error"]["message"]) == (
        400,
        "status: is given twice, and takes only one value",
    )
    assert gateway.request("GET", "/jobs?status=failed&status=failed&status=").ok
