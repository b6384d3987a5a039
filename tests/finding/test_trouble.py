import json
from dataclasses import replace

from tests.harness.gateway import QUICK
from tests.harness.receiver import after
from tests.harness.waiting import until

ONCE = {"maxAttempts": 1}


def when(gateway, path, condition):
    return until(
        lambda: condition(found := gateway.call("GET", path)) and found, 20, lambda: gateway.request("GET", path).text
    )


def test_a_subscriber_that_refuses_everything_is_failing_until_it_takes_one(gateway, receiver):
    endpoint = receiver.endpoint(after(0.05), 404)
    pipeline = gateway.pipeline(endpoint, retry=ONCE)
    path = f"/subscribers/{pipeline['subscribers'][0]['id']}"
    for _ in range(5):
        gateway.finished(gateway.send(pipeline))
    assert when(gateway, path, lambda each: each["health"]["lastError"])["status"] == "active"
    gateway.send(pipeline)
    failing = when(gateway, path, lambda each: each["status"] == "failing")
    health = failing["health"]
    assert failing["cause"] == health["lastError"] == "HTTP 404 Not Found"
    assert health["lastSuccessAt"] < health["failingSince"] < health["lastFailureAt"]
    activity = gateway.call("GET", f"{path}/activity")
    assert (activity["attempts"], round(activity["successRate"], 2), activity["backlog"]) == (6, 0.17, 0)
    assert activity["durationP95Ms"] >= 50
    (listed,) = gateway.call("GET", "/pipelines", params={"q": pipeline["name"], "status": "failing"})
    assert (listed["health"]["subscribers"], listed["subscribers"][0]["status"]) == ({"failing": 1}, "failing")
    troubled = [each["id"] for group in gateway.call("GET", "/overview")["trouble"] for each in group["subscribers"]]
    assert failing["id"] in troubled
    endpoint.answers[:] = [200]
    gateway.send(pipeline)
    assert when(gateway, path, lambda each: each["status"] == "active")["health"]["lastError"] == health["lastError"]


def test_trouble_raises_alerts_and_is_in_the_overview(new_gateway, receiver):
    gateway = new_gateway(timing=replace(QUICK, failing_alert_after_s=0.5, alert_gathering_s=0.1))
    alerts, refusing = receiver.endpoint(), receiver.endpoint(404)
    gateway.pipeline(alerts, alerts=True)
    failing = gateway.pipeline(refusing, retry={"initialDelaySeconds": 3600})
    invalid = gateway.pipeline(actionType="validate", actionConfig={"requiredFields": ["absent"]})
    signed = gateway.pipeline(source={"provider": "github", "secret": "right"})
    gateway.send_many(failing, [{}] * 6)
    job_id = gateway.send(invalid)
    assert [gateway.post(signed).status_code for _ in range(3)] == [401] * 3

    events = {each.json["type"]: each.json for each in alerts.wait(3)}
    assert events["subscriber.failing"]["subscribers"][0]["cause"] == "HTTP 404 Not Found"
    (about,) = events["action.failed"]["pipelines"]
    assert (about["id"], about["jobId"], about["cause"]) == (invalid["id"], job_id, "The action validate failed.")
    assert events["signature.refused"]["text"] == f"Signatures refused: {signed['name']}"
    overview = gateway.call("GET", "/overview")
    faults = {each["id"]: each["fault"] for each in overview["failingPipelines"]}
    assert (faults, overview["problems"]) == ({invalid["id"]: "actions", signed["id"]: "signatures"}, [])
    activities = [gateway.call("GET", f"/pipelines/{each['id']}/activity") for each in (failing, invalid, signed)]
    figures = [
        (each["total"]["accepted"], each["total"]["failedActions"], each["refused"], each["backlog"])
        for each in activities
    ]
    assert figures == [(6, 0, 0, 6), (1, 1, 0, 0), (0, 0, 3, 0)]

    refusing.answers[:] = [200]
    gateway.call("POST", f"/subscribers/{failing['subscribers'][0]['id']}/retry")
    assert alerts.wait(4)[3].json["type"] == "subscriber.recovered"
    gateway.call("PATCH", f"/pipelines/{invalid['id']}", {"actions": []})
    gateway.call("POST", f"/jobs/{job_id}/replay")
    when(gateway, f"/pipelines/{invalid['id']}", lambda each: each["status"] == "active")
    assert gateway.call("PATCH", f"/pipelines/{signed['id']}", {"source": None})["status"] == "active"
    for role in ("splitter", "notifier"):
        gateway.role(role).stop()
    assert [each["code"] for each in gateway.call("GET", "/overview")["problems"]] == ["no_splitter", "no_notifier"]
    assert (len(alerts.requests), gateway.errors()) == (4, [])


def test_advice_names_the_true_cause(gateway, receiver):
    def advice(job_id):
        return json.dumps(gateway.finished(job_id)["advice"])

    pipeline = gateway.pipeline(receiver.endpoint(410))
    assert "answered 410 Gone" in advice(gone := gateway.send(pipeline))
    assert gateway.job(gone)["advice"][0]["actions"] == ["editSubscriber", "enable"]
    gateway.call("DELETE", f"/subscribers/{pipeline['subscribers'][0]['id']}")
    assert "was deleted, so it cannot get" in advice(gone)
    assert "addSubscriber" in advice(gateway.send(pipeline))
    gateway.call(
        "PATCH", f"/pipelines/{pipeline['id']}", {"actionType": "validate", "actionConfig": {"requiredFields": ["a"]}}
    )
    assert "An action failed" in advice(invalid := gateway.send(pipeline))
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    assert "The pipeline was deleted" in advice(invalid)
    assert advice(gateway.send(gateway.pipeline(receiver.endpoint()))) == "[]"


def test_the_advice_on_a_filtered_job_says_when_masked_values_are_gone(gateway):
    actions = [{"type": "filter", "config": {"when": "body.isPaid"}}, {"type": "mask", "config": {"fields": ["tier"]}}]
    pipeline = gateway.pipeline(actions=actions)
    masked, whole = (gateway.finished(gateway.send(pipeline, {name: "gold"}))["advice"][0] for name in ("tier", "plan"))
    assert "masked values are gone" in masked["message"]
    assert whole["message"].endswith("change the filter and replay it.")


def test_a_request_to_a_replaced_source_url_is_listed(gateway):
    pipeline = gateway.pipeline()
    gateway.call("POST", f"/pipelines/{pipeline['id']}/token/rotate")
    assert pipeline["id"] not in (refusal := gateway.post(pipeline)).text
    (rejection,) = gateway.call("GET", f"/pipelines/{pipeline['id']}/rejections")
    assert (refusal.status_code, rejection["code"]) == (404, "unknown_token")
    assert "had before" in rejection["message"]
