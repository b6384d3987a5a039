"""Jobs that had ended before the upgrade."""

from tests.harness.receiver import respond
from tests.upgrade.deployment import assert_kept, mask, without

ONCE = {"maxAttempts": 1}
MASKED = "***MASKED***"


def _ended(deployment, *subscribers, body=b'{"total": 1.10}', **settings):
    pipeline = deployment.pipeline(*subscribers, retry=ONCE, **settings)
    return deployment.finished(deployment.send(pipeline, body, suffix="?page=2", headers={"X-Trace": "t1"}))


def _called_off(deployment, deleted, *others):
    """A job whose paused subscriber, or whose whole pipeline, was deleted."""
    url = f"{deployment.receiver.endpoint().url}/{deployment.url_token('a token of a deleted subscriber')}"
    pipeline = deployment.pipeline({"url": url, "paused": True}, *others)
    job_id = deployment.send(pipeline)
    expected = ["held"] + ["succeeded"] * len(others)
    deployment.job_when(job_id, lambda job: sorted(each["status"] for each in job["subscribers"]) == expected)
    paused = next(each for each in pipeline["subscribers"] if each["paused"])
    deployment.call("DELETE", f"/{deleted}/{(pipeline if deleted == 'pipelines' else paused)['id']}")
    return deployment.finished(job_id)


def jobs_are_whole_and_have_todays_statuses(deployment):
    endpoint = deployment.receiver.endpoint
    required = {"type": "validate", "config": {"requiredFields": ["absent"]}}
    unwanted = {"type": "filter", "config": {"when": "body.total > `5`"}}
    moving = {"type": "reshape", "config": {"expression": "{sum: body.total, currency: 'EUR'}"}}
    jobs = [
        ("completed", _ended(deployment, endpoint(), actions=[mask("total"), moving])),
        ("completed", _ended(deployment, endpoint(), actions=[moving, mask("sum")])),
        ("completed", _ended(deployment, endpoint(respond(200, text="thanks")))),
        ("completed", _ended(deployment, endpoint(), body=b"\x00\xff binary")),
        ("completed", _ended(deployment, endpoint(), actionType="enrich", actionConfig={"addTimestamp": True})),
        ("completed", _called_off(deployment, "subscribers", endpoint())),
        ("failed", _ended(deployment, endpoint(400), endpoint())),
        ("failed", _ended(deployment, endpoint(410))),
        ("failed", _ended(deployment, endpoint(), actions=[required])),
        ("filtered", _ended(deployment, endpoint(), actions=[unwanted])),
        ("filtered", _ended(deployment)),
        ("filtered", _ended(deployment, {"url": endpoint().url, "when": "body.total > `5`"})),
        ("cancelled", _called_off(deployment, "subscribers")),
        ("cancelled", _called_off(deployment, "pipelines")),
    ]
    yield
    for number, (status, old) in enumerate(jobs):
        new = deployment.job(old["id"])
        assert new["status"] == status, f"job {number}"
        assert bool(new["reason"]) == (status in ("filtered", "cancelled")), f"job {number}"
        # The cause of a cancellation has moved from `error` to `reason`.
        for each, was in zip(new["subscribers"], old["subscribers"], strict=True):
            if was["status"] == "cancelled":
                assert each["reason"], f"job {number}"
                del was["error"]
        assert_kept(without({"subscriberUrl"}, old) | {"status": status}, new, f"job {number}")
        for each in ("completed", "failed", "filtered", "cancelled"):
            listed = deployment.call("GET", "/jobs", params={"pipelineId": old["pipelineId"], "status": each})
            assert [job["id"] for job in listed] == ([old["id"]] if each == status else []), f"job {number}, {each}"


def a_repeat_and_a_rejection_are_remembered(deployment):
    pipeline = deployment.pipeline(endpoint := deployment.receiver.endpoint(), actions=[mask("card")])
    job_id = deployment.finished(deployment.send(pipeline, headers={"Idempotency-Key": "order-17"}))["id"]
    assert deployment.post(pipeline, b"{broken").status_code == 400
    (rejection,) = deployment.call("GET", f"/pipelines/{pipeline['id']}/rejections")
    yield
    answer = deployment.post(pipeline, headers={"Idempotency-Key": "order-17"}).json()
    assert (answer["jobId"], answer["duplicate"]) == (job_id, True)
    assert (deployment.finished(job_id)["status"], len(endpoint.requests)) == ("completed", 1)
    assert_kept([rejection], deployment.call("GET", f"/pipelines/{pipeline['id']}/rejections"))


def a_secret_that_an_answer_echoed_is_blanked(deployment):
    token = deployment.secret("an echoed header value")
    endpoint = deployment.receiver.endpoint(respond(401, text=f"unknown token {token}, sorry"))
    job = _ended(deployment, {"url": endpoint.url, "headers": {"Authorization": f"Bearer {token}"}})
    assert token in job["deliveries"][0]["responseBody"]
    yield
    assert deployment.job(job["id"])["deliveries"][0]["responseBody"] == "unknown token ***, sorry"


def a_withheld_payload_stays_withheld_and_can_be_run_again(deployment):
    body, endpoint = {"card": deployment.secret("a withheld value"), "n": 1}, deployment.receiver.endpoint()
    failing = {"type": "reshape", "config": {"expression": "abs(body)"}}
    job = _ended(deployment, endpoint, body=body, actions=[failing, mask("pan")])
    assert job["payloadEncoding"] == "withheld"
    yield
    job = deployment.job(job["id"])
    assert (job["status"], job["payloadEncoding"], job["payload"]) == ("failed", "withheld", None)
    assert job["payloadNote"]
    working = {"type": "reshape", "config": {"expression": "{pan: body.card, n: body.n}"}}
    deployment.call("PATCH", f"/pipelines/{job['pipelineId']}", {"actions": [working, mask("pan")]})
    assert deployment.replay(job["id"], endpoint).json == {"pan": MASKED, "n": 1}


def a_mask_that_was_added_after_a_job_failed_holds_for_its_replay(deployment):
    endpoint = deployment.receiver.endpoint(400, 200)
    job = _ended(deployment, endpoint, body={"card": deployment.secret("a value stored before its mask"), "n": 1})
    deployment.call("PATCH", f"/pipelines/{job['pipelineId']}", {"actions": [mask("card")]})
    yield
    assert deployment.job(job["id"])["payload"] == {"card": MASKED, "n": 1}
    assert deployment.replay(job["id"], endpoint).json == {"card": MASKED, "n": 1}


def values_that_a_mask_had_missed_are_hidden(deployment):
    number = deployment.secret("a value in a flattened query key")
    pipeline = deployment.pipeline(deployment.receiver.endpoint(), actions=[mask("card.number")])
    job = deployment.finished(deployment.send(pipeline, suffix=f"?card[number]={number}"))
    assert job["query"] == {"card[number]": number}
    yield
    assert deployment.job(job["id"])["query"] == {"card[number]": MASKED}


def old_jobs_are_found_except_by_what_a_mask_hides(deployment):
    event, headers = deployment.secret("an event type that was masked later"), {"Idempotency-Key": "order-7"}
    pipeline = deployment.pipeline(deployment.receiver.endpoint())
    job = deployment.finished(deployment.send(pipeline, headers=headers | {"X-GitHub-Event": event}))
    deployment.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [mask("x-github-event")]})
    yield
    filters = [{"q": "ORDER-7"}, {"subscriberId": pipeline["subscribers"][0]["id"]}, {"q": event}, {"eventType": event}]
    found = [[each["id"] for each in deployment.call("GET", "/jobs", params=each)] for each in filters]
    assert found == [[job["id"]], [job["id"]], [], []]
    assert deployment.call("GET", f"/subscribers/{pipeline['subscribers'][0]['id']}")["health"]["lastSuccessAt"]


CASES = [
    old_jobs_are_found_except_by_what_a_mask_hides,
    jobs_are_whole_and_have_todays_statuses,
    a_repeat_and_a_rejection_are_remembered,
    a_secret_that_an_answer_echoed_is_blanked,
    a_withheld_payload_stays_withheld_and_can_be_run_again,
    a_mask_that_was_added_after_a_job_failed_holds_for_its_replay,
    values_that_a_mask_had_missed_are_hidden,
]
