"""A job's status says what happened, and a replay or a repeat sends only what it should."""

import asyncio
import threading

import asyncpg
import pytest

from tests.actions.running import action
from tests.harness.background import begin, run
from tests.harness.waiting import until

ONCE = {"maxAttempts": 1}


def replay(gateway, job, **wanted):
    return gateway.call("POST", f"/jobs/{job['id']}/replay", wanted)


def listed_as(gateway, job):
    statuses = ("pending", "processing", "completed", "failed", "cancelled", "filtered")
    return [
        each
        for each in statuses
        if gateway.call("GET", "/jobs", params={"pipelineId": job["pipelineId"], "status": each})
    ]


@pytest.mark.parametrize(
    ("whens", "actions", "reason"),
    [
        ([], [], "The pipeline had no subscribers."),
        (["body.a"], [], "No subscriber wanted it: the condition body.a did not hold."),
        (["body.a", "body.b"], [], "No subscriber wanted it: no `when` held."),
        (["body.a", "length(body.a)"], [], "No subscriber was to get it. Each has its own reason."),
        ([None], [action("filter", when="body.b")], "filter: the condition body.b did not hold"),
    ],
)
def test_a_job_that_nobody_was_to_get_is_filtered_and_says_why(gateway, receiver, whens, actions, reason):
    pipeline = gateway.pipeline(*({"url": receiver.endpoint().url, "when": when} for when in whens), actions=actions)
    job = gateway.finished(gateway.send(pipeline))
    assert (job["status"], job["reason"], job["error"], listed_as(gateway, job)) == (
        "filtered",
        reason,
        None,
        ["filtered"],
    )


@pytest.mark.parametrize(
    ("method", "things", "change", "reason"),
    [
        ("DELETE", "subscribers", None, "The subscriber was deleted."),
        ("DELETE", "pipelines", None, "The pipeline was deleted."),
        ("PATCH", "subscribers", {"disabled": True}, "The subscriber was disabled."),
    ],
)
def test_a_backlog_that_is_called_off_is_cancelled(gateway, receiver, method, things, change, reason):
    pipeline = gateway.pipeline(receiver.endpoint(500), retry={"initialDelaySeconds": 3600})
    job = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])
    gateway.call(
        method, f"/{things}/{(pipeline if things == 'pipelines' else pipeline['subscribers'][0])['id']}", change
    )
    job = gateway.job(job["id"])
    assert (job["status"], job["reason"], job["subscribers"][0]["reason"]) == ("cancelled", reason, reason)
    assert listed_as(gateway, job) == ["cancelled"]


def test_a_job_that_is_pending_when_its_pipeline_is_deleted_is_cancelled(new_gateway, receiver):
    gateway = new_gateway(roles=["ingest"])
    job_id = gateway.send(pipeline := gateway.pipeline(receiver.endpoint()))
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    gateway.add("splitter")
    assert (job := gateway.finished(job_id))["status"] == "cancelled"
    assert job["reason"] == "The pipeline was deleted."


def test_a_request_that_succeeds_after_it_was_called_off_counts_as_a_success(gateway, receiver):
    called_off = threading.Event()

    async def slow(_):
        await asyncio.to_thread(called_off.wait, 20)
        return 200

    pipeline = gateway.pipeline(endpoint := receiver.endpoint(slow))
    job_id = gateway.send(pipeline)
    endpoint.wait()
    gateway.call("DELETE", f"/subscribers/{pipeline['subscribers'][0]['id']}")
    called_off.set()
    job = gateway.job_when(job_id, lambda job: job["deliveries"])
    assert (job["status"], job["subscribers"][0]["status"], listed_as(gateway, job)) == (
        "completed",
        "succeeded",
        ["completed"],
    )


def test_a_replay_of_failures_leaves_a_cancelled_backlog_alone(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "paused": True})
    (subscriber,), path = pipeline["subscribers"], f"/pipelines/{pipeline['id']}/replay"
    dropped = gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])
    gateway.change_subscriber(subscriber, disabled=True, paused=False)
    missed = gateway.finished(gateway.send(pipeline))
    assert replay(gateway, missed) == {
        "count": 0,
        "operationId": None,
        "dryRun": False,
        "isExact": True,
        "reason": "The subscriber is disabled. Enable it first.",
    }
    gateway.change_subscriber(subscriber, disabled=False)
    assert (gateway.call("POST", path)["count"], replay(gateway, dropped)["count"]) == (1, 0)
    gateway.settled(pipeline)
    assert gateway.call("POST", path, {"status": "cancelled"})["count"] == 1
    gateway.settled(pipeline)
    assert endpoint.delivered_ids() == [missed["id"], dropped["id"]]


def test_a_job_tells_why_each_subscriber_was_skipped(gateway, receiver):
    url = receiver.endpoint().url
    pipeline = gateway.pipeline(url, {"url": url, "when": "body.a"}, {"url": url, "when": "body.b"})
    job_id = gateway.finished(gateway.send(pipeline))["id"]
    gateway.change_subscriber(pipeline["subscribers"][2], when=None)
    later = gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": url})
    job = gateway.job(job_id)
    assert [each["reason"] for each in job["skipped"]] == [
        "Its `when` did not hold: body.a",
        "Its `when` did not hold, or its `eventTypes` left it out. It has been edited since.",
        "It was added after this job was accepted.",
    ]
    one = gateway.call("GET", f"/jobs/{job_id}", params={"subscriberId": later["id"]})
    assert (job["skippedCount"], one["skipped"], one["subscribers"], one["deliveries"]) == (
        3,
        job["skipped"][2:],
        [],
        [],
    )


def test_nothing_is_replayed_against_a_when_unless_that_is_asked_for(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "when": "body.tenant == 'a'"})
    named = {"subscriberId": pipeline["subscribers"][0]["id"]}
    job = gateway.finished(gateway.send(pipeline, {"tenant": "b"}))
    refused = replay(gateway, job, **named)
    assert (refused["count"], "`when` excludes it" in refused["reason"]) == (0, True)
    assert gateway.call("POST", f"/pipelines/{pipeline['id']}/replay", {"status": "filtered", **named})["count"] == 0
    assert (gateway.job(job["id"])["status"], endpoint.requests) == ("filtered", [])
    assert replay(gateway, job, ignoreWhen=True, **named)["count"] == 1
    assert (listed_as(gateway, gateway.finished(job["id"])), len(endpoint.requests)) == (["completed"], 1)


def test_a_replay_says_so_if_a_when_runs_out_of_time(new_gateway, receiver):
    gateway, plain, conditional = new_gateway(plugin_timeout_seconds=0.2), receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline({"url": plain.url, "orderKey": "n"}, conditional)
    job = gateway.finished(gateway.send(pipeline, {"n": 1}))
    doubling = " | [@, @][]" * 40
    gateway.change_subscriber(pipeline["subscribers"][1], when=f"length([body.n]{doubling}) > `0`")
    result = replay(gateway, job, all=True)
    assert (result["count"], "ran out of time" in result["reason"]) == (1, True)
    assert (len(plain.wait(2)), len(conditional.requests)) == (2, 1)


def test_a_bulk_replay_goes_by_todays_when_and_counts_exactly(gateway, receiver):
    endpoint = receiver.endpoint(400, 400, 200)
    pipeline = gateway.pipeline({"url": endpoint.url, "when": "body.n < `2`"}, retry=ONCE)
    jobs = [gateway.finished(gateway.send(pipeline, {"n": n})) for n in range(4)]
    gateway.change_subscriber(pipeline["subscribers"][0], when="body.n == `1` || body.n == `3`")
    for status in ("failed", "filtered"):
        assert gateway.call("POST", f"/pipelines/{pipeline['id']}/replay", {"status": status})["count"] == 1
        gateway.settled(pipeline)
    assert endpoint.delivered_ids() == [jobs[1]["id"], jobs[3]["id"]]


@pytest.mark.parametrize(
    ("step", "status"),
    [(action("validate", requiredFields=["a"]), "failed"), (action("filter", when="body.a"), "completed")],
)
def test_a_stopped_job_that_is_replayed_to_one_subscriber_goes_to_that_one_only(gateway, receiver, step, status):
    named, other = receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline(named, other, actions=[step])
    job = gateway.finished(gateway.send(pipeline))
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": []})
    assert replay(gateway, job, subscriberId=pipeline["subscribers"][0]["id"])["count"] == 1
    assert (gateway.finished(job["id"])["status"], len(named.requests), other.requests) == (status, 1, [])
    assert replay(gateway, job)["count"] == (status == "failed")


def test_a_repeat_sends_what_failed_and_nothing_else(gateway, receiver):
    good, bad, key = receiver.endpoint(), receiver.endpoint(400, 200), {"Idempotency-Key": "k"}
    pipeline = gateway.pipeline(good, bad, retry=ONCE)
    job_id = gateway.finished(gateway.send(pipeline, headers=key))["id"]
    for _ in range(2):
        assert gateway.send(pipeline, headers=key) == job_id
        job = gateway.finished(job_id)
    assert (job["status"], job["repeatCount"], len(good.requests), len(bad.requests)) == ("completed", 2, 1, 2)
    assert job["lastRepeatedAt"] > job["createdAt"]


def test_a_repeat_runs_failed_actions_again(gateway, receiver):
    endpoint, key = receiver.endpoint(), {"Idempotency-Key": "k"}
    pipeline = gateway.pipeline(endpoint, actions=[action("validate", requiredFields=["a"])])
    job_id = gateway.finished(gateway.send(pipeline, headers=key))["id"]
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": []})
    gateway.send_many(pipeline, [{}] * 20, headers=key)
    assert (gateway.finished(job_id)["repeatCount"], endpoint.delivered_ids()) == (20, [job_id])


def test_a_replay_that_meets_a_failure_being_recorded_leaves_no_failure_behind(gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint())
    job = gateway.finished(gateway.send(pipeline))
    row = f"'{job['id']}', '{pipeline['subscribers'][0]['id']}', '{pipeline['id']}'"
    recorder = run(asyncpg.connect(gateway.database_url))
    # The replay's insert waits for this row, and wins once the failure has been committed in its place.
    run(
        recorder.execute(
            f"begin; insert into open_deliveries (job_id, subscriber_id, pipeline_id, seq, state) "
            f"values ({row}, 0, 'held')"
        )
    )
    replaying = begin(asyncio.to_thread(replay, gateway, job, all=True))
    until(lambda: gateway.count("pg_stat_activity where wait_event = 'transactionid' and datname = current_database()"))
    run(
        recorder.execute(
            f"delete from open_deliveries where job_id = '{job['id']}'; "
            f"insert into undelivered (job_id, subscriber_id, pipeline_id, status) values ({row}, 'failed'); commit"
        )
    )
    run(recorder.close())
    assert (replaying.result()["count"], gateway.finished(job["id"])["status"]) == (1, "completed")


def test_a_failed_delivery_whose_replay_is_cancelled_has_failed_again(gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint(500), retry={"maxAttempts": 1})
    failed = gateway.finished(gateway.send(pipeline))
    gateway.change_subscriber(pipeline["subscribers"][0], paused=True)
    assert gateway.call("POST", f"/jobs/{failed['id']}/replay")["count"] == 1
    gateway.call("DELETE", f"/subscribers/{pipeline['subscribers'][0]['id']}")
    job = gateway.finished(failed["id"])
    assert (job["status"], job["error"]) == ("failed", failed["error"])
