import pytest

from tests.actions.running import MASKED, action, mask, upper


def dry_run(gateway, pipeline, **given):
    return gateway.call("POST", f"/pipelines/{pipeline['id']}/test", given)


def test_a_subscribers_when_sees_the_body_after_the_actions(gateway, receiver):
    whens = ["body.name == 'A'", "body.name == 'a'", "length(body.absent)", "query.v == '2'"]
    endpoints = [receiver.endpoint() for _ in whens]
    entries = [{"url": endpoint.url, "when": when} for endpoint, when in zip(endpoints, whens, strict=True)]
    pipeline = gateway.pipeline(*entries, actions=[upper("name")])
    job = gateway.finished(gateway.send(pipeline, {"name": "a"}, suffix="?v=2"))
    assert (job["status"], [len(endpoint.requests) for endpoint in endpoints]) == ("completed", [1, 0, 0, 1])
    assert [each["status"] for each in job["subscribers"]] == ["succeeded", "filtered", "succeeded"]
    assert job["subscribers"][1]["error"].startswith("when: length() needs")


def test_a_when_on_headers_leaves_the_pipeline_open_to_any_body(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "when": "headers.\"x-kind\" == 'a'"})
    gateway.send(pipeline, b"<xml/>", content_type="text/xml", headers={"X-Kind": "a"})
    assert endpoint.one().body == b"<xml/>"


def test_a_dry_run_answers_the_exact_result_and_stores_and_sends_nothing(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, {"url": endpoint.url, "when": "eventType == 'x'"}, actions=[mask("a")])
    response = gateway.request("POST", f"/pipelines/{pipeline['id']}/test", data=b'{"payload":{"a":1,"n":1.10}}')
    assert f'"result":{{"a":"{MASKED}","n":1.10}}' in response.text
    assert response.json()["data"]["subscribers"] == [
        {"id": pipeline["subscribers"][0]["id"], "name": None, "url": endpoint.url, "elements": None}
    ]
    assert len(dry_run(gateway, pipeline, payload={}, eventType="x")["subscribers"]) == 2
    assert (gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"]}), endpoint.requests) == ([], [])


def test_a_dry_run_tries_other_actions_on_a_stored_job(gateway):
    pipeline = gateway.pipeline(actions=[upper("a")])
    job_id = gateway.finished(gateway.send(pipeline, {"a": "x"}, suffix="?v=2"))["id"]
    assert dry_run(gateway, pipeline, jobId=job_id)["result"] == {"a": "X"}
    other = [action("reshape", expression="[body.a, query.v]")]
    assert dry_run(gateway, pipeline, jobId=job_id, actions=other)["result"] == ["x", "2"]


@pytest.mark.parametrize(
    ("step", "status", "error"),
    [
        (action("filter", when="body.a"), "filtered", None),
        (action("validate", requiredFields=["a"]), "failed", "validate: required fields are absent or null: a"),
    ],
)
def test_a_dry_run_and_a_real_job_stop_alike(gateway, receiver, step, status, error):
    pipeline = gateway.pipeline(receiver.endpoint(), actions=[step])
    for each in (dry_run(gateway, pipeline, payload={}), gateway.finished(gateway.send(pipeline))):
        assert (each["status"], each["error"], each["result"], each["subscribers"]) == (status, error, None, [])


@pytest.mark.parametrize(
    ("source", "event_type"),
    [
        (None, "push"),
        ({"provider": "stripe"}, "paid"),
        ({"provider": "standard"}, "paid"),
        ({"provider": "hmac", "header": "x-sig", "eventHeader": "X-Kind"}, "order"),
    ],
)
def test_a_dry_run_needs_no_pipeline_and_finds_the_event_type_without_the_secret(gateway, source, event_type):
    given = {
        "actions": [action("reshape", expression='[eventType, headers."x-kind", query.v]')],
        "source": source and source | {"secret": "***"},
        "payload": {"type": "paid"},
        "headers": {"X-GitHub-Event": "push", "X-Kind": "order"},
        "query": {"v": "2"},
    }
    tried = gateway.call("POST", "/pipelines/test", given)
    assert (tried["status"], tried["reason"], tried["result"]) == ("completed", None, [event_type, "order", "2"])


def test_a_dry_run_without_a_pipeline_refuses_what_saving_would(gateway):
    response = gateway.request("POST", "/pipelines/test", {"payload": {}, "actions": [upper("a, b")]})
    assert response.json()["error"]["details"][0]["field"] == "actions[0].config.fields[0]"


@pytest.mark.parametrize(
    ("body", "content_type"),
    [(b'{"a":"x","b":"y"}', "application/json"), (b"a=x&b=y", "application/x-www-form-urlencoded")],
)
def test_a_stored_job_is_shown_as_masked_only_where_the_tried_actions_mask(gateway, body, content_type):
    pipeline = gateway.pipeline(actions=[mask("a")])
    job_id = gateway.finished(gateway.send(pipeline, body, content_type=content_type, suffix="?a=1&b=2"))["id"]
    assert dry_run(gateway, pipeline, jobId=job_id)["result"] == {"a": MASKED, "b": "y"}
    other = [mask("b"), action("reshape", expression="[body.a, query.a, body.b, query.b]")]
    tried = dry_run(gateway, pipeline, jobId=job_id, actions=other)
    assert tried["result"] == ["***UNAVAILABLE***", "***UNAVAILABLE***", MASKED, MASKED]
    assert "would be sent unmasked" in tried["note"]


def test_a_mask_hides_the_event_type_in_a_dry_run_as_it_does_on_arrival(gateway):
    given = {"source": {"provider": "stripe", "secret": "***"}, "payload": {"type": "paid"}}
    given["actions"] = [mask("type"), action("reshape", expression="[eventType]")]
    assert gateway.call("POST", "/pipelines/test", given)["result"] == [MASKED]


def test_a_dry_run_needs_a_payload_or_a_job(gateway):
    response = gateway.request("POST", f"/pipelines/{gateway.pipeline()['id']}/test", {})
    assert response.json()["error"]["message"] == "payload: or jobId is required, and not both"


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "$dynamicRef"])
def test_a_schema_with_a_remote_reference_is_refused_and_never_fetched(gateway, receiver, keyword):
    endpoint = receiver.endpoint()
    given = {"name": "n", "actions": [action("validate", schema={keyword: endpoint.url})]}
    response = gateway.request("POST", "/pipelines", given)
    assert (response.status_code, endpoint.requests) == (400, [])
    assert response.json()["error"]["details"][0]["field"] == "actions[0].config.schema"


def test_a_schema_cannot_refer_to_a_file(gateway, tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    given = {"name": "n", "actions": [action("validate", schema={"$ref": path.as_uri()})]}
    assert "remote references are not fetched" in gateway.request("POST", "/pipelines", given).text
