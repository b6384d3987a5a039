import asyncio
import random
from collections import defaultdict

import pytest

from tests.conftest import running_gateway
from tests.harness.receiver import after, hang
from tests.harness.waiting import until

DOCUMENTED_FIRST_WINDOW = 32


@pytest.fixture(scope="module")
def replicated(services):
    roles = ["ingest", "splitter", "splitter", "notifier", "notifier", "notifier"]
    with running_gateway(services, roles=roles) as gateway:
        yield gateway
        assert gateway.errors() == []


def numbered(count):
    return [{"n": number} for number in range(count)]


def waiting(gateway, job_id, reason):
    def has_reason(job):
        return job["subscribers"] and (job["subscribers"][0]["waiting"] or {}).get("reason") == reason

    return gateway.job_when(job_id, has_reason)["subscribers"][0]


def status_of(gateway, pipeline):
    return gateway.call("GET", f"/subscribers/{pipeline['subscribers'][0]['id']}")["status"]


def test_a_paused_subscriber_gets_everything_once_it_is_resumed(replicated, receiver):
    paused, sibling = receiver.endpoint(), receiver.endpoint()
    pipeline = replicated.pipeline({"url": paused.url, "paused": True}, sibling)
    job_ids = replicated.send_many(pipeline, numbered(200))
    sibling.wait(200)
    assert waiting(replicated, job_ids[0], "paused")["attempts"] == 0
    assert paused.requests == []
    assert replicated.change_subscriber(pipeline["subscribers"][0], paused=False)["status"] == "active"
    replicated.settled(pipeline)
    assert sorted(paused.delivered_ids()) == sorted(job_ids)


def test_max_concurrency_is_reached_and_never_passed_across_replicas(replicated, receiver):
    endpoint = receiver.endpoint(after(0.2))
    pipeline = replicated.pipeline({"url": endpoint.url, "maxConcurrency": 5})
    job_ids = replicated.send_many(pipeline, numbered(60))
    waiting(replicated, job_ids[-1], "maxConcurrency")
    replicated.settled(pipeline)
    assert endpoint.most_open == 5
    assert sorted(endpoint.delivered_ids()) == sorted(job_ids)


def test_a_rate_limit_holds_across_replicas(replicated, receiver):
    endpoint = receiver.endpoint()
    pipeline = replicated.pipeline({"url": endpoint.url, "ratePerSecond": 20, "paused": True})
    job_ids = replicated.send_many(pipeline, numbered(81))
    (resumed_at,) = replicated.query("select date_part('epoch', now())")[0]
    replicated.change_subscriber(pipeline["subscribers"][0], paused=False)
    assert waiting(replicated, job_ids[-1], "rateLimit")["waiting"]["until"]
    replicated.settled(pipeline)
    # A busy machine may make a request late, but nothing may make it early.
    assert all(request.at - resumed_at >= index / 20 - 0.005 for index, request in enumerate(endpoint.requests))
    assert sorted(endpoint.delivered_ids()) == sorted(job_ids)


def test_an_ordered_subscriber_gets_one_at_a_time_in_the_senders_order_retries_included(replicated, receiver):
    seeded = random.Random(1)

    async def sometimes_fail(_):
        await asyncio.sleep(seeded.random() / 200)
        return 500 if seeded.random() < 0.15 else 200

    endpoint = receiver.endpoint(sometimes_fail)
    pipeline = replicated.pipeline({"url": endpoint.url, "ordered": True}, retry={"initialDelaySeconds": 0.01})
    job_ids = replicated.send_many(pipeline, numbered(100), at_once=1)
    replicated.settled(pipeline, 60)
    tried = [request.json["n"] for request in endpoint.requests]
    assert len(tried) > 100
    assert tried == sorted(tried)
    assert (endpoint.delivered_ids(), endpoint.most_open) == (job_ids, 1)


def test_a_small_webhook_does_not_overtake_a_large_one_whose_actions_are_still_running(replicated, receiver):
    endpoint = receiver.endpoint()
    mask = {"actionType": "mask", "actionConfig": {"fields": ["secret"]}}
    pipeline = replicated.pipeline({"url": endpoint.url, "ordered": True}, **mask)
    job_ids = replicated.send_many(pipeline, [[{"secret": 1}] * 100_000, {}], at_once=1)
    assert [request.job_id for request in endpoint.wait(2)] == job_ids


def test_only_equal_order_keys_wait_for_each_other(replicated, receiver):
    async def refuse_account_zero(request):
        return 400 if request.json["account"]["id"] == 0 else 200

    endpoint = receiver.endpoint(refuse_account_zero)
    subscriber = {"url": endpoint.url, "orderKey": "account.id"}
    pipeline = replicated.pipeline(subscriber, retry={"initialDelaySeconds": 600})
    bodies = [{"account": {"id": number % 50}, "n": number} for number in range(200)]
    job_ids = replicated.send_many(pipeline, bodies, at_once=1)
    by_account = defaultdict(list)
    for request in endpoint.wait(197):
        by_account[request.json["account"]["id"]].append(request.json["n"])
    assert by_account == {0: [0]} | {account: list(range(account, 200, 50)) for account in range(1, 50)}
    waiting(replicated, job_ids[50], "ordered")

    replicated.change_subscriber(pipeline["subscribers"][0], ordered=False)
    assert sorted(request.json["n"] for request in endpoint.wait(200)[197:]) == [50, 100, 150]


def test_a_down_subscriber_is_probed_while_the_rest_wait_and_a_success_releases_them(gateway, receiver):
    endpoint = receiver.endpoint(503)
    pipeline = gateway.pipeline(endpoint)
    job_ids = gateway.send_many(pipeline, numbered(60))
    until(lambda: status_of(gateway, pipeline) == "down")
    job_ids += gateway.send_many(pipeline, numbered(100))
    delivery = waiting(gateway, job_ids[-1], "down")
    assert "HTTP 503" in delivery["waiting"]["message"]
    assert delivery["waiting"]["until"]
    before = len(endpoint.requests)
    endpoint.wait(before + 1)
    assert len({request.job_id for request in endpoint.requests} & set(job_ids[60:])) <= 5

    endpoint.answers = [200]
    gateway.settled(pipeline, 60)
    assert sorted(endpoint.delivered_ids()) == sorted(job_ids)
    assert status_of(gateway, pipeline) == "active"


def test_a_delivery_that_waits_for_a_down_subscriber_fails_after_a_last_try(gateway, receiver):
    endpoint = receiver.endpoint(500)
    pipeline = gateway.pipeline(endpoint, retry={"maxAttempts": 11, "initialDelaySeconds": 0.3, "maxDelaySeconds": 0.3})
    gateway.send_many(pipeline, numbered(60))
    until(lambda: status_of(gateway, pipeline) == "down")
    sent_at = gateway.query("select date_part('epoch', now())")[0][0]
    job = gateway.finished(gateway.send(pipeline))
    tries = [request.at for request in endpoint.requests if request.job_id == job["id"]]
    assert job["status"] == "failed"
    assert 1 <= len(tries) <= 3
    assert tries[-1] - sent_at >= 3
    gateway.settled(pipeline)


def test_hung_subscribers_with_a_long_backlog_hold_up_nobody_and_leave_the_queue_empty(new_gateway, receiver):
    gateway = new_gateway()
    hung, healthy = [receiver.endpoint(hang) for _ in range(5)], receiver.endpoint()
    stuck = gateway.pipeline(*({"url": endpoint.url, "timeoutSeconds": 120} for endpoint in hung))
    job_ids = gateway.send_many(stuck, numbered(1000))
    assert gateway.finished(gateway.send(gateway.pipeline(healthy)))["status"] == "completed"

    def all_are_held_or_in_flight():
        backlog, in_flight = gateway.call("GET", "/overview")["backlog"], sum(endpoint.open for endpoint in hung)
        return (backlog["sending"], backlog["held"]) == (in_flight, len(job_ids) * len(hung) - in_flight)

    until(all_are_held_or_in_flight, interval_s=0.1)
    assert [endpoint.open for endpoint in hung] == [DOCUMENTED_FIRST_WINDOW] * len(hung)
    assert gateway.ready_in("notifications") == 0
    waiting(gateway, job_ids[-1], "busy")


def test_replicas_share_the_load(replicated, receiver):
    pipeline = replicated.pipeline(receiver.endpoint())
    replicated.send_many(pipeline, numbered(300))
    replicated.settled(pipeline)
    subscriber_id, notifiers = pipeline["subscribers"][0]["id"], [r for r in replicated.roles if r.name == "notifier"]

    def shares():
        return [sum(line.get("subscriber_id") == subscriber_id for line in role.log()) for role in notifiers]

    until(lambda: sum(shares()) == 300)
    assert min(shares()) >= 30


def test_deliveries_that_a_subscriber_chokes_on_do_not_keep_it_down(gateway, receiver):
    async def choke(request):
        return 200 if request.json.get("good") else 500

    pipeline = gateway.pipeline(receiver.endpoint(choke))
    gateway.send_many(pipeline, numbered(80))
    until(lambda: status_of(gateway, pipeline) == "down")
    assert gateway.finished(gateway.send(pipeline, {"good": True}))["status"] == "completed"
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")


def test_a_free_order_key_is_found_behind_more_blocked_ones_than_one_look_passes(gateway, receiver):
    async def refuse_old(request):
        return 200 if request.json["n"] >= 1200 else 400

    endpoint = receiver.endpoint(refuse_old)
    pipeline = gateway.pipeline({"url": endpoint.url, "orderKey": "n"}, retry={"initialDelaySeconds": 600})
    gateway.send_many(pipeline, numbered(1200) * 2)
    endpoint.wait(1200, 60)
    job_ids = gateway.send_many(pipeline, numbered(1260)[1200:])
    endpoint.wait(1260)
    assert {request.job_id for request in endpoint.requests[1200:]} == set(job_ids)
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
