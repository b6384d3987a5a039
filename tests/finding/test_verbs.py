from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.receiver import respond
from tests.harness.waiting import until

ONCE = {"maxAttempts": 1}
LATER = {"maxAttempts": 5, "initialDelaySeconds": 3600}


def post(gateway, path, **body):
    return gateway.call("POST", path, body)


def statuses(job):
    return [each["status"] for each in job["subscribers"]]


def until_statuses(gateway, job_id, *expected):
    return gateway.job_when(job_id, lambda job: statuses(job) == list(expected))


def ended(gateway, result):
    def read():
        return gateway.call("GET", f"/operations/{result['operationId']}")

    return until(lambda: (operation := read())["status"] != "running" and operation, 40, lambda: str(read()))


@pytest.fixture
def one_retrying(gateway, receiver):
    good, bad = receiver.endpoint(), receiver.endpoint(400, 200)
    pipeline = gateway.pipeline(good, bad, retry=LATER)
    job = until_statuses(gateway, gateway.send(pipeline), "succeeded", "retrying")
    return pipeline["subscribers"][1], job, good, bad


def test_a_retry_sends_what_waits_and_repeats_no_success(gateway, one_retrying):
    _, job, good, bad = one_retrying
    path = f"/jobs/{job['id']}"
    assert job["advice"][0]["actions"] == ["editSubscriber", "retry", "cancel"]
    assert "Retry it" in post(gateway, f"{path}/replay")["reason"]
    assert post(gateway, f"{path}/retry", dryRun=True)["count"] == 1
    assert post(gateway, f"{path}/retry", subscriberId=job["subscribers"][0]["subscriberId"])["count"] == 0
    assert statuses(gateway.job(job["id"])) == ["succeeded", "retrying"]
    operation = ended(gateway, post(gateway, f"{path}/retry"))
    assert (operation["status"], operation["done"], operation["total"]) == ("completed", 1, 1)
    assert (gateway.finished(job["id"])["status"], len(good.requests), len(bad.requests)) == ("completed", 1, 2)
    assert post(gateway, f"{path}/retry")["count"] == 0


@pytest.mark.parametrize("edit", ["url", "headers", "secret", "resume", "pipeline"])
def test_a_repair_retries_at_once(gateway, one_retrying, edit):
    subscriber, job, _, bad = one_retrying
    if edit == "secret":
        post(gateway, f"/subscribers/{subscriber['id']}/secret/rotate")
    elif edit == "resume":
        gateway.change_subscriber(subscriber, paused=True)
        assert "paused" in post(gateway, f"/subscribers/{subscriber['id']}/retry")["reason"]
        gateway.change_subscriber(subscriber, paused=False)
    elif edit == "pipeline":
        entries = [{"id": subscriber["id"], "url": f"{bad.url}/new"}]
        gateway.call("PATCH", f"/pipelines/{job['pipelineId']}", {"subscribers": entries})
    else:
        gateway.change_subscriber(subscriber, **{edit: f"{bad.url}/new" if edit == "url" else {"X-Key": "k"}})
    assert gateway.finished(job["id"])["status"] == "completed"


def test_another_edit_retries_nothing(gateway, one_retrying):
    subscriber, job, _, _ = one_retrying
    gateway.change_subscriber(subscriber, name="Billing", timeoutSeconds=3)
    assert statuses(gateway.job(job["id"])) == ["succeeded", "retrying"]


def test_a_retry_overrules_retry_after(gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint(respond(429, headers={"Retry-After": "3000"}), 200))
    first = until_statuses(gateway, gateway.send(pipeline), "retrying")
    second = until_statuses(gateway, gateway.send(pipeline), "held")
    assert post(gateway, f"/subscribers/{pipeline['subscribers'][0]['id']}/retry")["count"] == 2
    assert [gateway.finished(job["id"])["status"] for job in (first, second)] == ["completed"] * 2


def test_cancelling_the_head_of_an_order_lets_the_next_go(gateway, receiver):
    endpoint = receiver.endpoint(400, 200)
    pipeline = gateway.pipeline({"url": endpoint.url, "ordered": True}, retry=LATER)
    head = until_statuses(gateway, gateway.send(pipeline), "retrying")
    behind = until_statuses(gateway, gateway.send(pipeline), "held")
    assert (behind["subscribers"][0]["waiting"]["blockedBy"], behind["advice"][0]["jobId"]) == (head["id"],) * 2
    assert post(gateway, f"/jobs/{head['id']}/cancel")["count"] == 1
    assert [gateway.finished(job["id"])["status"] for job in (head, behind)] == ["cancelled", "completed"]
    assert gateway.job(head["id"])["reason"] == "It was cancelled on request."


def test_a_backfill_sends_once_what_was_never_sent_and_is_wanted_now(gateway, receiver):
    endpoint, other = receiver.endpoint(200, 400, 200), receiver.endpoint()
    pipeline = gateway.pipeline(other, actions=[{"type": "filter", "config": {"when": "body.n"}}], retry=ONCE)

    def send(number):
        return gateway.finished(gateway.send(pipeline, {"n": number}))

    missed = [send(1)]
    subscriber = post(gateway, f"/pipelines/{pipeline['id']}/subscribers", url=endpoint.url, when="body.n == `2`")
    path = f"/subscribers/{subscriber['id']}"
    _got, _refused, _stopped, unwanted = send(2), send(2), send(None), send(9)
    missed.append(send(3))
    gateway.change_subscriber(subscriber, when="body.n < `9`", paused=True)
    missed.append(until_statuses(gateway, gateway.send(pipeline, {"n": 4}), "succeeded", "held"))
    assert post(gateway, f"{path}/cancel")["count"] == 1
    gateway.change_subscriber(subscriber, paused=False, disabled=True)
    missed.append(send(5))
    assert "disabled" in post(gateway, f"{path}/backfill")["reason"]
    gateway.change_subscriber(subscriber, disabled=False)

    assert post(gateway, f"{path}/backfill", dryRun=True, since=missed[1]["createdAt"])["count"] == 3
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda _: post(gateway, f"{path}/backfill"), range(3)))
    assert sorted(each["count"] for each in results) == [0, 0, 4]
    gateway.settled(pipeline)
    assert post(gateway, f"{path}/backfill")["count"] == 0
    assert sorted(endpoint.delivered_ids()[1:]) == [job["id"] for job in missed]
    assert post(gateway, f"{path}/backfill", ignoreWhen=True)["count"] == 1
    assert (endpoint.wait(7)[-1].job_id, len(other.requests)) == (unwanted["id"], 7)


def test_a_replay_acts_on_what_the_same_filter_lists(gateway, receiver):
    good, bad = receiver.endpoint(), receiver.endpoint(400, 400, 200)
    pipeline = gateway.pipeline(good, bad, retry=ONCE)
    good_id, bad_id = (each["id"] for each in pipeline["subscribers"])
    for number, kind in enumerate(["push", "ping", "push", "ping"]):
        headers = {"X-GitHub-Event": kind, "X-GitHub-Delivery": f"d{number}"}
        gateway.finished(gateway.send(pipeline, {"order": f"o-{number}"}, headers=headers))
    path = f"/pipelines/{pipeline['id']}/replay"
    for filters, count in [
        ({"deliveryId": "d3"}, 1),
        ({"eventType": "push"}, 2),
        ({"eventType": "push", "status": "failed"}, 1),
        ({"q": "O-1"}, 1),
        ({"status": "any"}, 4),
        ({"status": None, "subscriberId": bad_id, "deliveryStatus": "failed"}, 2),
        ({"status": "failed", "subscriberId": good_id}, 0),
        ({"deliveryStatus": "succeeded", "subscriberId": bad_id}, 2),
        ({"deliveryStatus": "failed"}, 2),
    ]:
        listed = gateway.call(
            "GET",
            "/jobs",
            params={"pipelineId": pipeline["id"], **filters} | ({"status": ""} if filters == {"status": "any"} else {}),
        )
        assert (len(listed), post(gateway, path, dryRun=True, **filters)["count"]) == (count, count), filters
    assert post(gateway, path, eventType="push")["count"] == 2
    gateway.settled(pipeline)
    assert [each.json["order"] for each in good.requests[4:]] == ["o-2"]
    assert sorted(each.json["order"] for each in bad.requests[4:]) == ["o-0", "o-2"]
    assert "use retry" in gateway.request("POST", path, {"deliveryStatus": "waiting"}).text


def test_a_call_that_is_repeated_with_its_idempotency_key_sends_nothing_twice(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    job_id, results = gateway.finished(gateway.send(pipeline))["id"], []
    for key in ("a", "a", "b"):
        results.append(gateway.call("POST", f"/jobs/{job_id}/replay", {"all": True}, headers={"Idempotency-Key": key}))
        gateway.finished(job_id)
    assert results[0]["operationId"] == results[1]["operationId"] != results[2]["operationId"]
    assert len(endpoint.requests) == 3


def test_reprocessing_sends_what_the_present_actions_make_and_reveals_nothing(gateway, receiver):
    endpoint, other = receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, other, actionType="enrich", actionConfig={"set": {"v": 1}})
    job_id = gateway.finished(gateway.send(pipeline, {"card": "4242"}))["id"]
    path, named = f"/jobs/{job_id}/replay", {"subscriberId": pipeline["subscribers"][0]["id"], "reprocess": True}

    def set_action(kind, **config):
        gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [{"type": kind, "config": config}]})

    set_action("mask", fields=["card"])
    set_action("validate", requiredFields=["absent"])
    assert "validate failed" in post(gateway, path, **named)["reason"]
    set_action("reshape", expression="{number: body.card, v: `2`}")
    assert post(gateway, path, dryRun=True, **named)["count"] == 1
    assert gateway.job(job_id)["result"] == {"card": "***MASKED***", "v": 1}
    assert post(gateway, path, **named)["count"] == 1
    assert endpoint.wait(2)[1].json == gateway.finished(job_id)["result"] == {"number": "***MASKED***", "v": 2}
    assert len(other.requests) == 1


def test_a_large_operation_waits_for_a_splitter_reports_progress_and_can_be_stopped(new_gateway, receiver):
    gateway, endpoint = new_gateway(), receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "paused": True})
    (subscriber,), job_ids = pipeline["subscribers"], gateway.send_many(pipeline, [{}] * 2300)
    path = f"/subscribers/{subscriber['id']}"
    until(lambda: gateway.count("open_deliveries where state = 'held'") == 2300)
    gateway.role("splitter").kill()
    result = post(gateway, f"{path}/cancel")
    (running,) = gateway.call("GET", "/operations", params={"status": "running"})
    assert (result["count"], running["id"], running["done"], running["total"]) == (
        2300,
        result["operationId"],
        1000,
        2300,
    )
    gateway.role("ingest").kill()
    gateway.role("ingest").start()
    gateway.role("ingest").wait_ready()
    splitter = gateway.add("splitter")
    assert (ended(gateway, result)["done"], gateway.count("cancelled_jobs")) == (2300, 2300)

    splitter.stop()
    stopped = post(gateway, f"{path}/backfill")
    assert post(gateway, f"{path}/backfill")["operationId"] == stopped["operationId"]
    operation = gateway.call("DELETE", f"/operations/{stopped['operationId']}")
    assert (operation["status"], operation["done"], operation["waiting"]) == ("stopped", 1000, 0)
    gateway.add("splitter")
    gateway.change_subscriber(subscriber, paused=False)
    assert ended(gateway, post(gateway, f"{path}/backfill"))["done"] == 2300
    gateway.settled(pipeline, 60)
    assert (sorted(endpoint.delivered_ids()), gateway.errors()) == (sorted(job_ids), [])
    total = until(lambda: (found := gateway.call("GET", "/overview")["total"])["delivered"] == 2300 and found)
    assert total["latencyP50Ms"] is None


def test_a_count_tells_nothing_of_a_value_that_a_late_mask_hides(gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint())
    job_id, path = (
        gateway.finished(gateway.send(pipeline, {"pin": "4821", "n": 1}))["id"],
        f"/pipelines/{pipeline['id']}",
    )
    gateway.call("PATCH", path, {"actions": [{"type": "mask", "config": {"fields": ["pin"]}}]})
    subscriber = post(gateway, f"{path}/subscribers", url=receiver.endpoint().url)
    for guess, count in (("body.pin == '4821'", 0), ("body.n == `1`", 1)):
        gateway.call("PATCH", path, {"actions": [{"type": "filter", "config": {"when": guess}}]})
        gateway.change_subscriber(subscriber, when=guess)
        assert post(gateway, f"/subscribers/{subscriber['id']}/backfill", dryRun=True)["count"] == count
        assert post(gateway, f"/jobs/{job_id}/replay", reprocess=True, dryRun=True)["count"] == count


def test_reprocessing_keeps_a_result_that_could_not_be_made_again(gateway, receiver):
    moving = {"type": "reshape", "config": {"expression": "{c: body.email[:6], k: body.k}"}}
    pipeline = gateway.pipeline(receiver.endpoint(), actions=[moving, {"type": "mask", "config": {"fields": ["c"]}}])
    job = gateway.finished(gateway.send(pipeline, {"email": "someone@example.com", "k": "kept"}))
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [{"type": "mask", "config": {"fields": ["k"]}}]})
    result = post(gateway, f"/jobs/{job['id']}/replay", reprocess=True)
    assert (result["count"], "could reveal" in result["reason"]) == (0, True)
    assert gateway.job(job["id"])["result"] == {"c": "***MASKED***", "k": "***MASKED***"}


def test_a_replay_of_failed_actions_can_be_stopped(gateway, receiver):
    subscriber = {"url": receiver.endpoint().url, "paused": True}
    pipeline = gateway.pipeline(subscriber, actionType="validate", actionConfig={"requiredFields": ["absent"]})
    job_ids, path = gateway.send_many(pipeline, [{}] * 3), f"/pipelines/{pipeline['id']}"
    gateway.settled(pipeline)
    gateway.call("PATCH", path, {"actions": []})
    operation = f"/operations/{post(gateway, f'{path}/replay')['operationId']}"
    assert gateway.call("GET", operation)["waiting"] == 3
    assert gateway.call("DELETE", operation)["status"] == "stopped"
    assert [gateway.finished(job_id)["status"] for job_id in job_ids] == ["cancelled"] * 3


def test_a_replay_of_successes_is_a_repeat_until_the_first_has_been_sent(gateway, receiver):
    endpoint, slow = receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, slow)
    job_id = gateway.finished(gateway.send(pipeline))["id"]
    gateway.change_subscriber(pipeline["subscribers"][1], paused=True)
    first = post(gateway, f"/jobs/{job_id}/replay", all=True)
    until_statuses(gateway, job_id, "succeeded", "held")
    repeats = [post(gateway, f"/jobs/{job_id}/replay", all=True, dryRun=each) for each in (True, False)]
    assert [(each["count"], each["operationId"]) for each in repeats] == [(0, None), (0, first["operationId"])]
    assert statuses(gateway.job(job_id)) == ["succeeded", "held"]


def test_a_dry_run_writes_no_operation(gateway, receiver):
    pipeline = gateway.pipeline({"url": receiver.endpoint(respond(400)).url, "retry": ONCE})
    gateway.finished(gateway.send(pipeline))
    with gateway.holding("lock table operations in share mode"):
        assert post(gateway, f"/pipelines/{pipeline['id']}/replay", dryRun=True)["count"] == 1
