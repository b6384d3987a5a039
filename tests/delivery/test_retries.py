import asyncio
import threading
from datetime import datetime
from itertools import pairwise

from tests.harness.receiver import respond
from tests.harness.waiting import until


def gaps_s(requests):
    return [later.at - earlier.at for earlier, later in pairwise(requests)]


def test_a_failing_subscriber_is_retried_with_doubling_delays_while_its_siblings_get_one_delivery(gateway, receiver):
    flaky, steady = receiver.endpoint(500, 500, 200), [receiver.endpoint(), receiver.endpoint()]
    enrich = {"actionType": "enrich", "actionConfig": {"addTimestamp": True, "addRequestId": True}}
    job = gateway.finished(gateway.send(gateway.pipeline(flaky, *steady, **enrich), b'{"zz":1,"a":2}'))
    assert job["status"] == "completed"
    first_gap_s, second_gap_s = gaps_s(flaky.requests)
    assert first_gap_s >= 0.8
    assert second_gap_s >= 1.6
    assert [len(endpoint.requests) for endpoint in steady] == [1, 1]
    assert len({(request.job_id, request.body) for request in flaky.requests + steady[0].requests}) == 1
    assert list(flaky.requests[0].json) == ["zz", "a", "_timestamp", "_requestId"]
    attempts = [
        (each["attempt"], each["statusCode"]) for each in job["deliveries"] if each["subscriberUrl"] == flaky.url
    ]
    assert attempts == [(1, 500), (2, 500), (3, 200)]


def test_a_delivery_fails_when_its_attempts_are_used_up(gateway, receiver):
    endpoint = receiver.endpoint(403)
    subscriber = {"url": endpoint.url, "retry": {"maxAttempts": 3}}
    pipeline = gateway.pipeline(subscriber, retry={"maxAttempts": 9, "initialDelaySeconds": 0.1})
    job = gateway.finished(gateway.send(pipeline))
    assert (job["status"], job["error"]) == ("failed", "A delivery failed: HTTP 403 Forbidden")
    assert (len(endpoint.requests), job["subscribers"][0]["attempts"]) == (3, 3)


def test_retry_after_is_honoured(gateway, receiver):
    endpoint = receiver.endpoint(respond(429, headers={"Retry-After": "3"}), 200)
    gateway.finished(gateway.send(gateway.pipeline(endpoint)))
    assert gaps_s(endpoint.requests)[0] >= 3


def test_a_job_says_when_its_retry_is_due_and_the_message_waits_in_a_retry_queue(new_gateway, receiver):
    gateway = new_gateway()
    pipeline = gateway.pipeline(receiver.endpoint(500), retry={"initialDelaySeconds": 3000})
    job = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])
    waiting = job["subscribers"][0]["waiting"]
    due_in = datetime.fromisoformat(waiting["until"]) - datetime.fromisoformat(job["deliveries"][0]["attemptedAt"])
    assert (job["status"], waiting["reason"]) == ("processing", "retry")
    assert 2400 <= due_in.total_seconds() <= 3630
    until(lambda: gateway.ready_in("retry.2048s") == 1)


def test_a_410_disables_the_subscriber_until_it_is_enabled_and_replayed(gateway, receiver):
    endpoint = receiver.endpoint(500, 410, 200)
    pipeline = gateway.pipeline(endpoint, retry={"initialDelaySeconds": 600})
    (subscriber,) = pipeline["subscribers"]
    retrying = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])["id"]
    gone = gateway.finished(gateway.send(pipeline))["id"]
    jobs = [gateway.finished(job_id) for job_id in (retrying, gone, gateway.send(pipeline))]
    assert [job["status"] for job in jobs] == ["failed"] * 3
    assert jobs[2]["subscribers"][0]["error"] == "The subscriber is disabled."
    assert len(endpoint.requests) == 2
    shown = gateway.call("GET", f"/subscribers/{subscriber['id']}")
    assert (shown["status"], shown["cause"]) == ("disabled", "HTTP 410 Gone")

    assert gateway.change_subscriber(subscriber, disabled=False)["status"] == "active"
    assert gateway.call("POST", f"/pipelines/{pipeline['id']}/replay")["count"] == 3
    assert [gateway.finished(job["id"])["status"] for job in jobs] == ["completed"] * 3


def test_deleting_a_subscriber_cancels_what_waits_for_it(gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint(500), retry={"initialDelaySeconds": 600})
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])["id"]
    gateway.call("DELETE", f"/subscribers/{pipeline['subscribers'][0]['id']}")
    job = gateway.job(job_id)
    assert (job["status"], job["subscribers"][0]["status"], len(job["deliveries"])) == ("cancelled", "cancelled", 1)


def test_a_retry_goes_to_the_url_that_is_saved_by_then(gateway, receiver):
    old, new = receiver.endpoint(500), receiver.endpoint()
    pipeline = gateway.pipeline(old)
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])["id"]
    gateway.change_subscriber(pipeline["subscribers"][0], url=new.url)
    urls = [attempt["subscriberUrl"] for attempt in gateway.finished(job_id)["deliveries"]]
    assert (urls[0], urls[-1]) == (old.url, new.url)


def test_a_410_from_a_url_that_has_been_replaced_does_not_disable_the_subscriber(gateway, receiver):
    replaced = threading.Event()

    async def gone_once_replaced(_):
        await asyncio.to_thread(replaced.wait, 20)
        return 410

    pipeline = gateway.pipeline(old := receiver.endpoint(gone_once_replaced))
    job_id = gateway.send(pipeline)
    old.wait()
    gateway.change_subscriber(pipeline["subscribers"][0], url=receiver.endpoint().url)
    replaced.set()
    gateway.finished(job_id)
    assert gateway.finished(gateway.send(pipeline))["status"] == "completed"


def test_every_retry_of_a_storm_arrives_once(gateway, receiver):
    refused = set()

    async def refuse_once(request):
        is_first = (key := (request.target, request.job_id)) not in refused
        refused.add(key)
        return 400 if is_first else 200

    endpoint = receiver.endpoint(refuse_once)
    pipeline = gateway.pipeline(*(f"{endpoint.url}/{n}" for n in range(10)))
    job_ids = gateway.send_many(pipeline, [{}] * 100)
    gateway.settled(pipeline)
    assert (sorted(endpoint.delivered_ids()), len(endpoint.requests)) == (sorted(job_ids * 10), 2000)
