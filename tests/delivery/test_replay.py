from datetime import UTC, datetime

import pytest

ONCE = {"maxAttempts": 1}


def replay(gateway, path, **wanted):
    return gateway.call("POST", f"{path}/replay", wanted)["count"]


@pytest.fixture
def half_failed(gateway, receiver):
    good, bad = receiver.endpoint(), receiver.endpoint(400, 200)
    pipeline = gateway.pipeline(good, bad, retry=ONCE)
    job = gateway.finished(gateway.send(pipeline, {"n": 1}))
    assert job["status"] == "failed"
    return pipeline, job["id"], good, bad


def test_a_replay_sends_only_what_failed(gateway, half_failed):
    _, job_id, good, bad = half_failed
    assert replay(gateway, f"/jobs/{job_id}", dryRun=True) == 1
    assert gateway.job(job_id)["status"] == "failed"
    assert replay(gateway, f"/jobs/{job_id}") == 1
    job = gateway.finished(job_id)
    assert (job["status"], job["error"], len(good.requests)) == ("completed", None, 1)
    assert [(request.job_id, request.json) for request in bad.requests] == [(job_id, {"n": 1})] * 2
    assert [each["attempt"] for each in job["deliveries"] if each["subscriberUrl"] == bad.url] == [1, 2]
    assert replay(gateway, f"/jobs/{job_id}") == 0


def test_naming_a_subscriber_sends_to_it_although_it_succeeded(gateway, half_failed):
    pipeline, job_id, good, bad = half_failed
    assert replay(gateway, f"/jobs/{job_id}", subscriberId=pipeline["subscribers"][0]["id"]) == 1
    assert gateway.finished(job_id)["status"] == "failed"
    assert (len(good.requests), len(bad.requests)) == (2, 1)


def test_all_sends_to_everyone_whose_when_let_the_job_through(gateway, receiver, half_failed):
    pipeline, job_id, good, bad = half_failed
    choosy = receiver.endpoint()
    gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": choosy.url, "when": "body.n == `2`"})
    assert replay(gateway, f"/jobs/{job_id}", all=True) == 1
    assert gateway.finished(job_id)["status"] == "completed"
    assert (len(good.requests), len(bad.requests), len(choosy.requests)) == (2, 2, 0)


def test_another_pipelines_subscriber_is_refused(gateway, receiver, half_failed):
    stranger = gateway.pipeline(receiver.endpoint())["subscribers"][0]["id"]
    response = gateway.request("POST", f"/jobs/{half_failed[1]}/replay", {"subscriberId": stranger})
    assert (response.status_code, response.json()["error"]["details"][0]["field"]) == (400, "subscriberId")


def test_failed_actions_run_again_as_they_are_now(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, actionType="validate", actionConfig={"requiredFields": ["absent"]})
    job_ids = gateway.send_many(pipeline, [{}] * 3)
    assert [gateway.finished(job_id)["status"] for job_id in job_ids] == ["failed"] * 3
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actionType": "enrich", "actionConfig": {"set": {"a": 1}}})
    assert replay(gateway, f"/jobs/{job_ids[0]}") == 1
    assert replay(gateway, f"/pipelines/{pipeline['id']}") == 2
    assert [gateway.finished(job_id)["status"] for job_id in job_ids] == ["completed"] * 3
    assert [request.json for request in endpoint.requests] == [{"a": 1}] * 3


def test_a_bulk_replay_selects_by_time_status_and_subscriber(gateway, receiver):
    good, bad = receiver.endpoint(), receiver.endpoint(400, 400, 200)
    pipeline = gateway.pipeline(good, bad, retry=ONCE)
    path, (good_id, bad_id) = f"/pipelines/{pipeline['id']}", [each["id"] for each in pipeline["subscribers"]]
    first, second, third = [gateway.finished(gateway.send(pipeline)) for _ in range(3)]
    assert replay(gateway, path, dryRun=True) == 2
    assert replay(gateway, path, dryRun=True, since=second["createdAt"]) == 1
    assert replay(gateway, path, dryRun=True, until=first["createdAt"]) == 0
    assert replay(gateway, path, dryRun=True, since=datetime(2999, 1, 1, tzinfo=UTC).isoformat()) == 0
    assert replay(gateway, path, dryRun=True, subscriberId=bad_id) == 2
    assert replay(gateway, path, dryRun=True, subscriberId=good_id) == 0
    assert replay(gateway, path, status="completed", subscriberId=good_id) == 1
    gateway.settled(pipeline)
    assert (good.delivered_ids()[3:], len(bad.requests)) == ([third["id"]], 3)


def test_a_replay_of_several_slices_sends_each_once_and_lets_live_traffic_go_first(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "disabled": True, "maxConcurrency": 20})
    (subscriber,), job_ids = pipeline["subscribers"], gateway.send_many(pipeline, [{}] * 2300)
    gateway.settled(pipeline)
    gateway.change_subscriber(subscriber, disabled=False, paused=True)
    assert replay(gateway, f"/pipelines/{pipeline['id']}") == 2300
    gateway.job_when(max(job_ids), lambda job: job["status"] == "processing")
    live = gateway.job_when(
        gateway.send(pipeline), lambda job: job["subscribers"] and job["subscribers"][0]["status"] == "held"
    )
    gateway.change_subscriber(subscriber, paused=False)
    gateway.settled(pipeline, 60)
    assert sorted(endpoint.delivered_ids()) == sorted([*job_ids, live["id"]])
    assert live["id"] in endpoint.delivered_ids()[:100]
