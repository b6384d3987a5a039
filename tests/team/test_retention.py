import secrets
from datetime import UTC, datetime, timedelta

import pytest

from shared.ids import new_id
from shared.store.deleting.body_retention import BodyState
from splitter.upkeep.body_retention import next_check_at
from tests.actions.running import action
from tests.harness.receiver import echo
from tests.harness.waiting import until
from tests.team.dump import found_in_database
from tests.team.keys import refusal

AN_INSTANT_IN_DAYS = 1e-7
ONCE = {"maxAttempts": 1}
NOW, DAY = datetime(2030, 1, 10, tzinfo=UTC), timedelta(days=1)


def dropped(gateway, job_id):
    return gateway.job_when(job_id, lambda job: job["bodiesDroppedAt"])


@pytest.mark.parametrize(
    ("days", "open_since", "is_unsuccessful", "expected"),
    [
        (None, None, False, None),
        (0, None, False, NOW),
        (0, None, True, None),
        (0, NOW, False, NOW + timedelta(seconds=1)),
        (0, NOW - timedelta(minutes=10), False, NOW + timedelta(minutes=1)),
        (0, NOW - 9 * DAY, False, NOW + timedelta(hours=1)),
        (3, NOW - 9 * DAY, False, NOW + 3 * DAY),
        (3, None, False, NOW + 2 * DAY),
        (3, None, True, NOW + 2 * DAY),
    ],
)
def test_when_the_bodies_of_a_job_that_last_ended_a_day_ago_are_looked_at(days, open_since, is_unsuccessful, expected):
    assert next_check_at(BodyState(new_id(), days, NOW, open_since, NOW - DAY, is_unsuccessful)) == expected


def test_with_zero_days_bodies_go_once_the_job_has_succeeded_and_the_job_says_so(gateway, receiver):
    private, endpoint = secrets.token_hex(12), receiver.endpoint(echo(500), echo(200))
    pipeline = gateway.pipeline(
        endpoint, actions=[action("enrich", addTimestamp=True)], retry=ONCE, bodyRetentionDays=0
    )
    job_id = gateway.send(pipeline, {"a": private}, headers={"X-A": private}, suffix=f"?a={private}")
    until(lambda: gateway.count(f"jobs where id = '{job_id}' and body_check_at is null"))
    assert (gateway.job(job_id)["status"], gateway.job(job_id)["payload"]) == ("failed", {"a": private})

    gateway.call("POST", f"/jobs/{job_id}/replay")
    job = dropped(gateway, job_id)
    assert (job["status"], job["payloadEncoding"], job["payload"], job["result"]) == (
        "completed",
        "dropped",
        None,
        None,
    )
    assert [each["statusCode"] for each in job["deliveries"]] == [500, 200]
    assert found_in_database(gateway.database_url, [private]) == []
    for response in (
        gateway.request("POST", f"/jobs/{job_id}/replay", {"all": True}),
        gateway.request("POST", f"/pipelines/{pipeline['id']}/test", {"jobId": job_id}),
        *(gateway.request("GET", f"/jobs/{job_id}/{body}") for body in ("payload", "result")),
    ):
        assert refusal(response) == (409, "bodies_dropped")
    added = gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": endpoint.url})
    for path, given in (
        (f"/pipelines/{pipeline['id']}/replay", {"status": "any", "reprocess": True}),
        (f"/subscribers/{added['id']}/backfill", {}),
    ):
        result = gateway.call("POST", path, given)
        assert (result["count"], "dropped" in result["reason"]) == (0, True)
    assert [job["id"] for job in gateway.call("GET", "/jobs", params={"q": job_id})] == [job_id]


def test_a_new_period_reaches_the_stored_jobs_that_have_ended(gateway, receiver):
    private, endpoint = secrets.token_hex(12), receiver.endpoint()
    schema = {"additionalProperties": {"type": "integer"}}
    waits = {"url": endpoint.url, "paused": True, "when": "body.waits"}
    pipeline = gateway.pipeline(receiver.endpoint(), waits, actions=[action("validate", schema=schema)])
    waiting_id = gateway.send(pipeline, {"waits": 1})
    gateway.send_many(pipeline, [{}] * 520)
    failed_id = gateway.finished(gateway.send(pipeline, {private: "text"}))["id"]
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"bodyRetentionDays": AN_INSTANT_IN_DAYS})
    until(lambda: gateway.count(f"jobs where pipeline_id = '{pipeline['id']}' and bodies_dropped_at is null") == 1)
    assert gateway.job(failed_id)["error"] == "validate: its message was dropped with the bodies"
    assert found_in_database(gateway.database_url, [private]) == []
    gateway.change_subscriber(pipeline["subscribers"][1], paused=False)
    assert endpoint.one().json == {"waits": 1}
    dropped(gateway, waiting_id)


def test_a_pipelines_own_period_replaces_the_servers_in_both_directions(new_gateway):
    gateway = new_gateway(roles=["ingest", "splitter"])
    short, usual, long = (gateway.pipeline(retentionDays=days) for days in (AN_INSTANT_IN_DAYS, None, 1))
    for pipeline, count in ((usual, 1), (long, 1), (short, 520)):
        gateway.send_many(pipeline, [{}] * count)
        gateway.settled(pipeline)
    gateway.role("splitter").stop()
    for settings, left in (({}, [usual, long]), ({"retention_days": AN_INSTANT_IN_DAYS}, [long])):
        gateway.add("splitter", **settings)
        until(lambda left=left: gateway.count("jobs") == len(left))
        assert {job["pipelineId"] for job in gateway.call("GET", "/jobs")} == {each["id"] for each in left}


@pytest.mark.parametrize("setting", ["bodyRetentionDays", "retentionDays"])
def test_once_its_body_is_gone_a_webhook_that_was_not_delivered_can_be_sent_again(new_gateway, receiver, setting):
    gateway = new_gateway(retention_days=1e-4 if setting == "retentionDays" else 1)  # A short period is checked often.
    pipeline = gateway.pipeline(receiver.endpoint(500, 200), retry=ONCE)

    def send(key):
        return gateway.send(pipeline, headers={"Idempotency-Key": key})

    failed_id, completed_id = (gateway.finished(send(key))["id"] for key in ("failed", "completed"))
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {setting: AN_INSTANT_IN_DAYS})
    until(lambda: not gateway.count("payloads where body is not null"))
    assert (send("failed") == failed_id, send("completed") == completed_id) == (False, True)
