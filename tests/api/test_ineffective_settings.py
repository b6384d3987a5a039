"""A setting that could never take effect is refused when it is saved, with the reason."""

import pytest

from tests.actions.running import action, mask, template, upper

URL = "http://127.0.0.1:9/a"
HUBSPOT = {"source": {"provider": "hubspot", "secret": "s"}}


def subscriber(**settings):
    return {"subscribers": [{"url": URL, **settings}]}


@pytest.mark.parametrize(
    ("given", "field", "words"),
    [
        (subscriber(when="query.key == 'SHOP-7'"), "subscribers[0].when", "never kept"),
        (subscriber(when='headers."X-Api-Key"'), "subscribers[0].when", "never kept"),
        (subscriber(when="headers.x_count > `2`"), "subscribers[0].when", "always text"),
        (subscriber(when="query.hub.mode == 'a'"), "subscribers[0].when", "double quotes"),
        (subscriber(when="body.user.email == 'a'") | {"actions": [mask("email")]}, "subscribers[0].when", "mask"),
        (subscriber(when="ends_with(body.email, 'a')") | {"actions": [mask("email")]}, "subscribers[0].when", "mask"),
        (subscriber(when="eventType == 'deal.creation'") | HUBSPOT, "subscribers[0].when", "subscriptionType"),
        ({"actions": [action("filter", when="eventType != 'a'")]} | HUBSPOT, "actions[0].config.when", "batch"),
        (subscriber(orderKey="a, b"), "subscribers[0].orderKey", "several fields"),
        (subscriber(headers={"X-A": "1", "x-a": "2"}), "subscribers[0].headers", "twice"),
        (subscriber(headers={"X-A": "***new"}), "subscribers[0].headers.X-A", "whole value"),
        (subscriber(url="http://u:p@127.0.0.1:9/", headers={"Authorization": "a"}), "subscribers[0].headers", "never"),
        ({"subscriberUrls": [f"{URL},{URL}"]}, "subscriberUrls[0]", "more than one URL"),
        ({"subscriberUrls": [f"{URL}?a=1 {URL}"]}, "subscriberUrls[0]", "more than one URL"),
        ({"subscribers": [{"url": URL, "name": "a"}] * 2}, "subscribers[1].name", "another subscriber"),
        ({"actions": [action("filter", when="query.a == 'x'"), mask("a")]}, "actions[0].config.when", "mask"),
        ({"actions": [action("reshape", expression="[headers.cookie]")]}, "actions[0].config.expression", "never"),
        ({"actions": [template("{{ headers.cookie }}")]}, "actions[0].config.template", "never"),
        ({"actions": [template("{{ body.a | nope }}")]}, "actions[0].config.template", "line 1, column 13"),
        ({"actions": [template("a", "text/csv")]}, "actions[0].config.contentType", "text/plain"),
        ({"actions": [template("{{ body.a * 2 }}"), mask("a")]}, "actions[0].config.template", "mask"),
        ({"actions": [template("<a/>", "text/xml"), mask("a")]}, "actions[1].type", "has no fields"),
        (subscriber(when="query.n * `2` > `1`"), "subscribers[0].when", "always text"),
        (subscriber(when="lower(body.email) == 'a'") | {"actions": [mask("email")]}, "subscribers[0].when", "mask"),
        ({"actions": [mask("a", "items[?sku]")]}, "actions[0].config.fields[1]", "expression"),
        ({"actionType": "mask", "actionConfig": {"fields": ["$"]}}, "actionConfig.fields[0]", "no field"),
        ({"actions": [upper("a, b")]}, "actions[0].config.fields[0]", "several fields"),
        ({"actions": [upper("users.*.name")]}, "actions[0].config.fields[0]", "wildcard"),
        ({"forwardHeaders": ["Fanpost-Alert"]}, "forwardHeaders[0]", "never passed on"),
        (
            {"source": {"provider": "header", "header": "X-S", "secret": "s"}, "forwardHeaders": ["x-s"]},
            "forwardHeaders[0]",
            "never",
        ),
    ],
)
def test_a_setting_that_could_never_take_effect_is_refused(gateway, given, field, words):
    response = gateway.request("POST", "/pipelines", {"name": "n", **given})
    assert response.status_code == 400
    (detail,) = response.json()["error"]["details"]
    assert (detail["field"], words in detail["message"]) == (field, True), detail


def test_a_condition_may_read_the_event_type_that_a_pipeline_gives_each_batch(gateway):
    given = {"name": "n", "eventTypeFrom": "body[0].subscriptionType", **subscriber(when="eventType == 'a'"), **HUBSPOT}
    assert gateway.request("POST", "/pipelines", given).status_code == 201


def test_a_mask_that_would_silence_a_subscribers_condition_is_refused(gateway):
    pipeline = gateway.pipeline({"url": URL, "when": "body.email == 'a'"})
    response = gateway.request("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [mask("email")]})
    assert (response.status_code, pipeline["subscribers"][0]["id"] in response.text) == (400, True)


def test_a_problem_that_was_stored_earlier_does_not_block_other_changes(gateway):
    (stored,) = gateway.pipeline(URL)["subscribers"]
    settings = f'{{"url": "{URL}", "when": "query.key"}}'
    gateway.query("update subscribers set settings = $2 where id = $1", stored["id"], settings)
    assert gateway.change_subscriber(stored, paused=True)["when"] == "query.key"


@pytest.mark.parametrize("key", ["body.id", "headers.X-Id", "headers.x_id", "query.id"])
def test_an_order_key_may_be_written_as_in_an_expression(gateway, key):
    pipeline = gateway.pipeline({"url": URL, "orderKey": key, "paused": True})
    for value in "aba":
        job_id = gateway.send(pipeline, {"id": value}, headers={"X-Id": value}, suffix=f"?id={value}")
        gateway.job_when(job_id, lambda job: job["subscribers"])
    keys = gateway.query("select order_key from open_deliveries where pipeline_id = $1 order by seq", pipeline["id"])
    assert keys[0] == keys[2] != keys[1]


def test_signatures_and_patterns_are_passed_on_and_credentials_are_not(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, forwardHeaders=["Stripe-Signature", "X-Shop-*"])
    headers = {"Stripe-Signature": "t=1", "X-Shop-Domain": "a", "X-Shop-Token": "b", "X-Other": "c"}
    job = gateway.finished(gateway.send(pipeline, headers=headers))
    assert endpoint.one().headers.keys() & map(str.lower, headers) == {"stripe-signature", "x-shop-domain"}
    assert "stripe-signature" not in job["headers"]
