"""Whoever causes the load waits for it. These tests compare orders and counts; `make bench` has the times."""

import asyncio
import signal
import socket
import time
from dataclasses import replace

import asyncpg
import psutil
import pytest

from shared.broker.topology import DELIVERY_QUEUES
from tests.harness.background import run
from tests.harness.gateway import QUICK
from tests.harness.receiver import after, respond
from tests.harness.waiting import until


async def unless_poison(request):
    return 500 if request.json.get("poison") else 200


def reason(gateway, job_id):
    return gateway.job(job_id)["subscribers"][0]["waiting"]["reason"]


def test_a_burst_waits_in_a_queue_of_its_own_and_later_webhooks_overtake_it(new_gateway, receiver):
    # A stall of the machine must not outlast a request's or a replica's timeout, since either rightly causes repeats.
    gateway = new_gateway(roles=["ingest", "splitter"], timing=replace(QUICK, replica_timeout_s=120))
    flooded, quiet = receiver.endpoint(), receiver.endpoint()
    flood = gateway.pipeline(*({"url": f"{flooded.url}/{n}", "timeoutSeconds": 120} for n in range(20)))
    job_ids = gateway.send_many(flood, [{}] * 300)
    until(lambda: not gateway.count("pending_jobs"))
    later_id = gateway.send(gateway.pipeline({"url": quiet.url, "timeoutSeconds": 120}))
    gateway.job_when(later_id, lambda job: job["subscribers"])
    assert len([queue for queue in DELIVERY_QUEUES[1:] if gateway.ready_in(queue)]) == 1
    gateway.add("notifier")
    gateway.settled(flood, 60)
    assert sum(request.at > quiet.one().at for request in flooded.requests) > 3000
    assert len({(each.job_id, each.target) for each in flooded.requests}) == len(flooded.requests) == 20 * len(job_ids)


@pytest.mark.parametrize("settings", [{}, {"orderKey": "n"}])
def test_good_webhooks_get_through_behind_200_that_the_subscriber_fails_on(gateway, receiver, settings):
    endpoint = receiver.endpoint(unless_poison)
    pipeline = gateway.pipeline({"url": endpoint.url, **settings})
    gateway.send_many(pipeline, [{"n": n, "poison": True} for n in range(200)])
    until(lambda: gateway.call("GET", f"/subscribers/{pipeline['subscribers'][0]['id']}")["status"] == "down")
    good_ids = gateway.send_many(pipeline, [{"n": -n} for n in range(1, 11)])
    until(lambda: set(endpoint.delivered_ids()) == set(good_ids))


def test_retry_after_quiets_the_whole_subscriber_until_its_url_changes(gateway, receiver):
    endpoint, other = receiver.endpoint(respond(429, headers={"Retry-After": "600"}), 200), receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    first_id = gateway.job_when(gateway.send(pipeline), lambda job: job["deliveries"])["id"]
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])["id"]
    until(lambda: reason(gateway, job_id) == "retryAfter")
    assert len(endpoint.requests) == 1
    gateway.change_subscriber(pipeline["subscribers"][0], url=other.url)
    assert {each.job_id for each in other.wait(2)} == {first_id, job_id}


def postponed_attempts(gateway):
    return sum(line["count"] for line in gateway.role("notifier").log() if "wait to be logged" in line["event"])


def test_a_retry_after_that_comes_during_a_long_edit_is_obeyed_and_logged_afterwards(new_gateway, receiver):
    gateway, endpoint = new_gateway(), receiver.endpoint(respond(429, headers={"Retry-After": "600"}))
    with gateway.editing(pipeline := gateway.pipeline(endpoint)):
        job_id = gateway.send(pipeline)
        until(lambda: postponed_attempts(gateway) and time.time() > endpoint.one().at + 1)  # Past the local quiet.
        later_id = gateway.send(pipeline)
        until(lambda: gateway.count(f"open_deliveries where job_id = '{later_id}' and state = 'held'"))
        assert gateway.job(job_id)["deliveries"] == []
    (attempt,) = gateway.job_when(job_id, lambda job: job["deliveries"])["deliveries"]
    until(lambda: reason(gateway, later_id) == "retryAfter")
    assert (attempt["statusCode"], len(endpoint.requests)) == (429, 1)


def test_thousands_that_fail_during_a_long_edit_hold_up_no_other_subscriber(new_gateway, receiver):
    gateway, gone = new_gateway(), receiver.endpoint(410)
    pipeline = gateway.pipeline(*(f"{gone.url}/{n}" for n in range(2100)))
    recovering = receiver.endpoint(respond(503, headers={"Retry-After": "1"}), 200)
    other = gateway.pipeline(recovering)
    with gateway.editing(pipeline):
        gateway.send(pipeline)
        until(lambda: postponed_attempts(gateway) + gateway.count("open_deliveries where state = 'held'") == 2100, 60)
        postponed = postponed_attempts(gateway)
        with gateway.editing(other):  # Its attempt then waits behind all of those, but only for its own edit.
            job_id = gateway.send(other)
            until(lambda: postponed_attempts(gateway) > postponed > 0)
        until(lambda: recovering.delivered_ids() == [job_id])
    until(lambda: gateway.count("attempts where status_code = 410") == len(gone.requests) == 2100, 60)


def in_order_for_each(requests, key):
    lines = {}
    for request in requests:
        lines.setdefault(request.json[key], []).append(request.json["n"])
    return all(line == sorted(line) for line in lines.values())


@pytest.mark.parametrize("before", [{}, {"orderKey": "n"}])
def test_a_backlog_takes_a_new_order_key_and_a_replay_keeps_it(gateway, receiver, before):
    open_keys, overlaps = set(), []

    async def answer(request):
        overlaps.append((key := request.json["key"]) in open_keys)
        open_keys.add(key)
        await asyncio.sleep(0.02)
        open_keys.discard(key)
        return 200

    endpoint = receiver.endpoint(answer)
    pipeline = gateway.pipeline({"url": endpoint.url, "paused": True, **before})
    bodies = [{"n": n, "key": n % 3} for n in range(60)]
    gateway.send_many(pipeline, bodies[:30], at_once=1)
    gateway.change_subscriber(pipeline["subscribers"][0], orderKey="key", paused=False)
    gateway.send_many(pipeline, bodies[30:], at_once=1)
    gateway.settled(pipeline)
    endpoint.most_open = 0
    gateway.call("POST", f"/pipelines/{pipeline['id']}/replay", {"status": "completed"})
    requests = endpoint.wait(120)
    assert (in_order_for_each(requests[:60], "key"), in_order_for_each(requests[60:], "key")) == (True, True)
    assert (any(overlaps), endpoint.most_open) == (False, 3)


@pytest.mark.parametrize("masked", ["user", "user.id"])
def test_new_webhooks_wait_for_a_backlog_whose_new_order_key_is_masked(gateway, receiver, masked):
    endpoint, mask = receiver.endpoint(after(0.01)), {"type": "mask", "config": {"fields": [masked]}}
    pipeline = gateway.pipeline({"url": endpoint.url, "paused": True}, actions=[mask])
    bodies = [{"n": n, "key": n % 3, "user": {"id": n % 3}} for n in range(40)]
    gateway.job_when(gateway.send_many(pipeline, bodies[:20], at_once=1)[-1], lambda job: job["subscribers"])
    gateway.change_subscriber(pipeline["subscribers"][0], orderKey="user.id")
    until(lambda: not gateway.count("subscribers where reorder_since is not null"))
    gateway.send_many(pipeline, bodies[20:], at_once=1)
    gateway.change_subscriber(pipeline["subscribers"][0], paused=False)
    assert in_order_for_each(endpoint.wait(40), "key")
    assert endpoint.most_open == 3


def test_a_large_backlog_stays_cancelled_when_its_subscriber_is_enabled_again_at_once(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "paused": True})
    gateway.send_many(pipeline, [{}] * 2500)
    until(lambda: gateway.count(f"open_deliveries where pipeline_id = '{pipeline['id']}'") == 2500)
    gateway.change_subscriber(pipeline["subscribers"][0], disabled=True)
    gateway.change_subscriber(pipeline["subscribers"][0], disabled=False, paused=False)
    job_id = gateway.send(pipeline)
    gateway.settled(pipeline)
    assert endpoint.delivered_ids() == [job_id]
    assert gateway.count(f"cancelled_jobs where pipeline_id = '{pipeline['id']}'") == 2500


def test_sending_waits_for_the_attempt_log_so_a_kill_repeats_few(new_gateway, receiver):
    gateway, endpoint = new_gateway(timing=replace(QUICK, replica_timeout_s=4)), receiver.endpoint()
    pipeline, locker = gateway.pipeline(endpoint), run(asyncpg.connect(gateway.database_url))
    run(locker.execute("begin; lock table attempts in share mode"))
    job_ids = gateway.send_many(pipeline, [{}] * 2000)
    until(lambda: gateway.count("open_deliveries where state = 'held'") > 1000)
    gateway.role("notifier").kill()
    run(locker.close())
    gateway.add("notifier")
    gateway.settled(pipeline)
    assert set(endpoint.delivered_ids()) == set(job_ids)
    assert len(endpoint.requests) <= 2500


def test_a_notifier_that_was_frozen_sends_nothing_that_it_had_claimed(new_gateway, receiver):
    """It is frozen with a full window, so that no request is half written and the other claims wait for a slot."""
    timing = replace(QUICK, replica_timeout_s=3, reconnect_allowance_s=1, longest_wait_for_slot_s=600)
    gateway, may_answer = new_gateway(roles=["ingest", "splitter"], timing=timing), asyncio.Event()

    async def when_allowed(_):
        await may_answer.wait()
        return 200

    async def allow():
        may_answer.set()

    pipeline = gateway.pipeline({"url": (endpoint := receiver.endpoint(when_allowed)).url, "timeoutSeconds": 60})
    job_ids = gateway.send_many(pipeline, [{}] * 50)
    frozen, window = gateway.add("notifier"), len(endpoint.wait(32))
    until(lambda: gateway.count("open_deliveries where state = 'sending'") == len(job_ids) > window)
    frozen.process.send_signal(signal.SIGSTOP)
    run(allow())
    gateway.add("notifier")
    gateway.settled(pipeline)
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: sum(line["event"] == "attempt" for line in frozen.log()) >= window)
    frozen.stop()
    assert sorted(endpoint.delivered_ids()[window:]) == sorted(job_ids)


def test_uploads_that_time_out_share_one_body_and_free_their_sockets(new_gateway):
    gateway = new_gateway()
    notifier = psutil.Process(gateway.role("notifier").process.pid)
    with socket.create_server(("127.0.0.1", 0)) as never_reads:
        port, before = never_reads.getsockname()[1], notifier.memory_info().rss
        subscribers = [{"url": f"http://127.0.0.1:{port}/{n}", "timeoutSeconds": 1} for n in range(12)]
        gateway.send(gateway.pipeline(*subscribers, retry={"maxAttempts": 1}), b"x" * 24 * 2**20)
        sizes = []
        until(lambda: sizes.append(notifier.memory_info().rss) or gateway.count("attempts") == 12)
        until(lambda: not any(each.raddr and each.raddr.port == port for each in notifier.net_connections()))
    assert max(sizes) - before < 4 * 24 * 2**20


def test_a_subscriber_that_answers_slowly_gets_a_window_to_match(gateway, receiver):
    endpoint = receiver.endpoint(after(2))
    pipeline = gateway.pipeline(endpoint)
    job_ids = gateway.send_many(pipeline, [{}] * 700)
    gateway.settled(pipeline)
    assert sorted(endpoint.delivered_ids()) == sorted(job_ids)
    assert 256 < endpoint.most_open <= 1750


def test_a_recursive_schema_fails_its_own_job_within_the_time_limit(new_gateway, receiver):
    gateway, children = new_gateway(plugin_timeout_seconds=2), {"type": "array", "items": {"$ref": "#"}}
    kinds = [{"properties": {"children": children, "type": {"const": kind}}} for kind in ("paragraph", "list", "text")]
    pipeline = gateway.pipeline(actions=[{"type": "validate", "config": {"schema": {"oneOf": kinds}}}])
    bodies = [{"type": "image"}]
    for _ in range(60):
        bodies.append({"children": [bodies[-1]], "type": "list"})
    shallow, deep = (gateway.send(pipeline, bodies[depth]) for depth in (10, 60))
    assert gateway.finished(gateway.send(gateway.pipeline(receiver.endpoint())))["status"] == "completed"
    assert gateway.finished(shallow)["error"] == "validate: the body does not match the schema"
    assert gateway.finished(deep)["status"] == "failed"


def test_a_notifier_subscribes_again_to_a_queue_that_brings_none_of_its_due_deliveries(new_gateway, receiver):
    gateway = new_gateway(roles=["ingest", "splitter"])
    gateway.send(gateway.pipeline(receiver.endpoint()))
    until(lambda: gateway.ready_in("notifications"))
    gateway.role("splitter").stop()
    gateway.broker(lambda channel: channel.queue_purge("notifications"))
    notifier = gateway.add("notifier")

    def connections():
        return [line for line in notifier.log() if line.get("connection", "").endswith("consuming notifications")]

    until(lambda: [line["event"] for line in connections()].count("connected to RabbitMQ") == 2)


def test_a_replay_keeps_the_order_of_jobs_that_failed_in_an_action_and_at_delivery(gateway, receiver):
    endpoint, check = receiver.endpoint(400), {"type": "validate", "config": {"requiredFields": ["ok"]}}
    pipeline = gateway.pipeline({"url": endpoint.url, "ordered": True}, actions=[check], retry={"maxAttempts": 1})
    job_ids = gateway.send_many(pipeline, [{"ok": n % 2 or None} for n in range(8)], at_once=1)
    gateway.settled(pipeline)
    endpoint.answers[:] = [200]
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": []})
    gateway.call("POST", f"/pipelines/{pipeline['id']}/replay")
    assert [request.job_id for request in endpoint.wait(4 + 8)[4:]] == job_ids


def test_a_job_that_cannot_be_committed_holds_up_no_other_and_ends_as_failed(new_gateway, receiver):
    gateway, endpoint = new_gateway(roles=["ingest", "notifier"]), receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    bad_id, *good_ids = gateway.send_many(pipeline, [{}] * 6, at_once=1)
    gateway.query(f"alter table open_deliveries add check (job_id <> '{bad_id}')")
    gateway.add("splitter")
    until(lambda: sorted(endpoint.delivered_ids()) == good_ids)
    gateway.query("update pending_jobs set rescues = 10")
    assert "failed 10 times" in gateway.finished(bad_id)["error"]


def test_a_new_splitter_takes_part_of_a_backlog_that_another_has_begun(new_gateway):
    gateway, mask = new_gateway(roles=["ingest", "splitter"]), {"type": "mask", "config": {"fields": ["a"]}}
    pipeline, first = gateway.pipeline(actions=[mask]), gateway.role("splitter")
    first.process.send_signal(signal.SIGSTOP)
    gateway.send_many(pipeline, [{"text": "x" * 70_000}] * 300)
    locker = run(asyncpg.connect(gateway.database_url))
    run(locker.execute("begin; lock table undelivered"))  # No split can be committed.
    first.process.send_signal(signal.SIGCONT)
    until(lambda: gateway.count("pending_jobs where replica_id is not null"))
    gateway.add("splitter")
    until(lambda: gateway.count("(select distinct replica_id from pending_jobs where replica_id is not null) r") == 2)
    run(locker.close())
    gateway.settled(pipeline)


def test_a_subscriber_that_fails_on_everything_is_spared_most_of_a_replay(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    gateway.send_many(pipeline, [{}] * 500)
    gateway.settled(pipeline)
    endpoint.answers[:] = [500]
    gateway.call("POST", f"/pipelines/{pipeline['id']}/replay", {"status": "completed"})
    until(lambda: gateway.call("GET", f"/subscribers/{pipeline['subscribers'][0]['id']}")["status"] == "down")
