import pytest

from tests.actions.running import MASKED, action, mask

SECRET = "private-value"
BODY = {"email": SECRET, "name": "a"}
MOVE = action("reshape", expression="{contact: body.email}")


def stored(gateway):
    rows = gateway.query(
        "select encode(body, 'escape') || context from payloads union all select encode(body, 'escape') from results "
        "union all select cause from undelivered union all select j::text from jobs j"
    )
    return str(rows)


def shown(gateway, pipeline, job_id):
    tried = gateway.request("POST", f"/pipelines/{pipeline['id']}/test", {"jobId": job_id, "actions": []})
    return tried.text + "".join(gateway.request("GET", path).text for path in (f"/jobs/{job_id}", "/jobs"))


@pytest.mark.parametrize(
    ("actions", "status"),
    [
        ([mask("email")], "completed"),
        ([action("validate", requiredFields=["absent"]), mask("email")], "failed"),
        ([action("validate", schema={"properties": {"email": {"const": 1}}}), mask("email")], "failed"),
        ([action("reshape", expression="{email: abs(body.email)}"), mask("email")], "failed"),
        ([action("filter", when="body.absent"), mask("email")], "filtered"),
        ([mask("email"), MOVE], "completed"),
        ([MOVE, mask("contact")], "completed"),
        ([action("transform", fields=["email"], uppercase=True), MOVE, mask("contact")], "completed"),
        ([action("validate", requiredFields=["absent"]), MOVE, mask("contact")], "failed"),
    ],
)
def test_a_masked_value_is_nowhere_once_the_actions_have_run(gateway, receiver, actions, status):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, actions=actions)
    job = gateway.finished(gateway.send(pipeline, BODY))
    assert (job["status"], len(endpoint.requests)) == (status, status == "completed")
    everything = shown(gateway, pipeline, job["id"]) + stored(gateway) + gateway.logs() + str(endpoint.requests)
    assert SECRET not in everything.lower()


def test_a_payload_is_withheld_if_the_action_that_would_move_its_secret_failed(gateway):
    broken = action("reshape", expression="{contact: body.email, size: length(body.absent)}")
    pipeline = gateway.pipeline(actions=[broken, mask("contact")])
    job = gateway.finished(gateway.send(pipeline, {"email": "never-moved"}))
    assert (job["status"], job["payloadEncoding"]) == ("failed", "withheld")
    assert "never-moved" not in shown(gateway, pipeline, job["id"])


def test_a_pending_job_shows_no_masked_value(new_gateway):
    gateway = new_gateway(roles=["ingest"])
    plain, moved = gateway.pipeline(actions=[mask("email")]), gateway.pipeline(actions=[MOVE, mask("contact")])
    plain_id = gateway.send(plain, BODY, suffix=f"?email={SECRET}", headers={"Email": SECRET})
    moved_id = gateway.send(moved, BODY)
    job = gateway.job(plain_id)
    assert (job["status"], job["payload"], job["result"]) == ("pending", {"email": MASKED, "name": "a"}, None)
    assert gateway.job(moved_id)["payloadEncoding"] == "withheld"
    assert SECRET not in shown(gateway, plain, plain_id) + shown(gateway, moved, moved_id) + gateway.logs()

    gateway.call("DELETE", f"/pipelines/{plain['id']}")
    gateway.add("splitter")
    assert [gateway.finished(id_)["payload"]["email"] for id_ in (plain_id, moved_id)] == [MASKED, MASKED]
    assert SECRET not in stored(gateway)


def test_an_unreadable_body_on_a_masking_pipeline_is_neither_stored_nor_quoted(gateway):
    pipeline = gateway.pipeline(actions=[mask("email")])
    response = gateway.post(pipeline, f'{{"email":"{SECRET}"'.encode())
    rejections = gateway.call("GET", f"/pipelines/{pipeline['id']}/rejections")
    assert (response.status_code, [each["code"] for each in rejections]) == (400, ["invalid_json"])
    assert gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"]}) == []
    assert SECRET not in response.text + str(rejections) + gateway.logs()
