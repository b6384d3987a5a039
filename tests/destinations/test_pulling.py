"""What is particular to pulled deliveries: leases, waiting, and who may call."""

import json
import socket
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
from standardwebhooks import Webhook

from tests.actions.running import mask
from tests.harness.client import Client
from tests.harness.waiting import until
from tests.team.keys import new_key, refusal

AT_ONCE = {"initialDelaySeconds": 0}
WAITING_FOR_AUDIT_LOG = "pg_locks where relation = 'audit_log'::regclass and not granted"


class Pulling:
    def __init__(self, gateway, pipeline_settings=None, **settings):
        self.pipeline = gateway.pipeline({"pull": True, **settings}, **pipeline_settings or {})
        (self.subscriber,) = self.pipeline["subscribers"]
        self.gateway, self.path = gateway, f"/subscribers/{self.subscriber['id']}"

    def pull(self, client=None, **options):
        return (client or self.gateway).call("POST", f"{self.path}/pull", options)

    def next(self, client=None, **options):
        (delivery,) = self.pull(client, waitSeconds=20, **options)
        return delivery

    def ack(self, *deliveries, client=None, **options):
        receipts = [each["receipt"] for each in deliveries]
        return (client or self.gateway).call("POST", f"{self.path}/ack", {"receipts": receipts, **options})

    def until_noted(self, since=None):
        """Waits until a temporary subscriber has been active after that time, or else after now."""
        since = since or self.gateway.query("select now()")[0][0]
        noted = f"subscribers where id = '{self.subscriber['id']}' and idle_since > '{since}'"
        until(lambda: self.gateway.count(noted), 20, "a noted pull")

    def held(self, bodies):
        ids = self.gateway.send_many(self.pipeline, bodies, at_once=1)
        rows = f"open_deliveries where state = 'held' and subscriber_id = '{self.subscriber['id']}'"
        until(lambda: self.gateway.count(rows) == len(ids), 20, "all deliveries held")
        return ids


def until_a_pull_waits(gateway):
    """A replica subscribes to announcements when its first pull begins to wait."""
    until(lambda: "consuming pulls" in gateway.logs(), 20, "a waiting pull")


def until_an_idle_subscriber_expires(gateway):
    path = Pulling(gateway, expiresAfterIdleSeconds=2).path
    until(lambda: gateway.request("GET", path).status_code == 404, 30, "an expiry")


def test_a_pulled_delivery_has_the_bytes_headers_and_query_of_a_request(gateway):
    pulling = Pulling(gateway, {"forwardQuery": True}, headers={"X-Team": "blue"})
    body = bytes(range(256))
    job_id = gateway.send(pulling.pipeline, body, content_type="image/png", suffix="?a=1&b=%20")
    assert gateway.job_when(job_id, lambda job: "'pull'" in str([each["waiting"] for each in job["subscribers"]]))
    delivery = pulling.next()
    assert (delivery["jobId"], delivery["attempt"], delivery["query"]) == (job_id, 1, "a=1&b=%20")
    assert (b64decode(delivery["bodyBase64"]), delivery["headers"]["content-type"]) == (body, "image/png")
    assert (delivery["headers"]["x-team"], gateway.job(job_id)["subscribers"][0]["status"]) == ("blue", "sending")
    assert pulling.pull() == []
    assert pulling.ack(delivery) == {"count": 1, "expired": []}
    assert pulling.ack(delivery) == {"count": 0, "expired": [delivery["receipt"]]}
    job = gateway.job(job_id)
    assert (job["status"], [each["subscriberUrl"] for each in job["deliveries"]]) == ("completed", ["pull"])


def test_a_lease_that_runs_out_is_a_failed_attempt_and_its_receipt_ends_no_later_one(gateway):
    pulling = Pulling(gateway, retry=AT_ONCE)
    job_id = gateway.send(pulling.pipeline)
    first = pulling.next()
    gateway.shorten_leases(pulling.subscriber)
    second = pulling.next()
    assert (pulling.ack(first)["count"], second["attempt"], pulling.ack(second)["count"]) == (0, 2, 1)
    errors = [each["error"] for each in gateway.job(job_id)["deliveries"]]
    assert errors == ["The lease ran out: no ack within 0.2 s", None]


def test_a_clients_error_is_an_answer_that_only_operators_read_and_masks_cover(gateway):
    pulling = Pulling(gateway, retry={"maxAttempts": 1})
    job_id = gateway.send(pulling.pipeline, {"email": "ada@example.com"})
    pulling.ack(pulling.next(), error=f"no ada@example.com, {pulling.subscriber['secret']}")
    (attempt,) = gateway.job(job_id)["deliveries"]
    assert attempt["error"] == "The client reported a failure: no ada@example.com, whsec_***"
    assert "ada@" not in str(new_key(gateway, "viewer").job(job_id)) + gateway.logs()
    gateway.call("PATCH", f"/pipelines/{pulling.pipeline['id']}", {"actions": [mask("email")]})
    assert "ada@" not in str(gateway.job(job_id))


def test_an_empty_error_is_a_failure_and_one_in_the_url_is_refused(gateway):
    pulling = Pulling(gateway, retry={"maxAttempts": 1})
    job_id, delivery = gateway.send(pulling.pipeline), pulling.next()
    response = gateway.request("POST", f"{pulling.path}/ack?error=no", {"receipts": [delivery["receipt"]]})
    assert (response.status_code, pulling.ack(delivery, error="")["count"]) == (400, 1)
    assert gateway.job(job_id)["error"] == "A delivery failed: The client reported a failure"


def test_an_operators_key_gets_none_of_the_subscribers_secret_headers(gateway):
    pulling = Pulling(gateway, headers={"X-Key": "hunter2", "Content-Type": "text/csv"})
    pulling.held([{}, {}])
    clients = new_key(gateway, "operator"), Client(gateway.url, pulling.subscriber["secret"])
    headers = [pulling.next(client, max=1)["headers"] for client in clients]
    assert [(each.get("x-key"), each["content-type"]) for each in headers] == [
        (None, "text/csv"),
        ("hunter2", "text/csv"),
    ]


def test_an_operators_pull_gets_no_header_that_was_added_while_it_waited(gateway):
    pulling, operator = Pulling(gateway, expiresAfterIdleSeconds=600), new_key(gateway, "operator")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pulling.next, operator)
        pulling.until_noted()
        gateway.change_subscriber(pulling.subscriber, headers={"X-Key": "hunter2"})
        job_id = gateway.send(pulling.pipeline)
        assert (waiting.result()["jobId"], waiting.result()["headers"].get("x-key")) == (job_id, None)


def test_the_subscribers_secret_opens_its_own_two_calls_and_nothing_else(gateway):
    own, other = Pulling(gateway), Pulling(gateway)
    client = Client(gateway.url, own.subscriber["secret"])
    gateway.send(own.pipeline, {"n": 1})
    delivery = own.next(client)
    assert Webhook(client.key).verify(b64decode(delivery["bodyBase64"]), delivery["headers"]) == {"n": 1}
    assert own.ack(delivery, client=client)["count"] == 1
    for method, path in [("POST", f"{other.path}/pull"), ("GET", own.path), ("POST", f"{own.path}/retry")]:
        assert refusal(client.request(method, path, {})) == (401, "unauthorized")
    gateway.call("POST", f"{own.path}/secret/rotate")
    assert own.pull(client) == []
    gateway.call("POST", f"{own.path}/secret/rotate", {"revokeOld": True})
    assert refusal(client.request("POST", f"{own.path}/pull", {})) == (401, "unauthorized")


def test_one_subscribers_receipt_ends_no_attempt_of_another(gateway):
    pipeline = gateway.pipeline({"pull": True}, {"pull": True})
    gateway.send(pipeline)
    paths = [f"/subscribers/{each['id']}" for each in pipeline["subscribers"]]
    receipts = [gateway.call("POST", f"{path}/pull", {"waitSeconds": 20})[0]["receipt"] for path in paths]
    assert gateway.call("POST", f"{paths[0]}/ack", {"receipts": receipts}) == {"count": 1, "expired": receipts[1:]}


def test_clients_that_pull_together_get_each_delivery_once(gateway):
    pulling = Pulling(gateway)
    ids = pulling.held([{}] * 120)
    with ThreadPoolExecutor(30) as pool:
        batches = list(pool.map(lambda _: pulling.pull(max=2), range(60)))
    assert sorted(each["jobId"] for batch in batches for each in batch) == sorted(ids)


def test_a_pull_takes_the_first_of_each_order_key_past_those_that_are_leased(gateway):
    pulling = Pulling(gateway, orderKey="key")
    ids = pulling.held([{"key": number % 230} for number in range(460)])
    first, second = pulling.pull(max=220, leaseSeconds=60), pulling.pull(max=1000, leaseSeconds=60)
    assert (len(first), sorted(each["jobId"] for each in first + second)) == (220, sorted(ids[:230]))
    assert pulling.pull() == []
    pulling.ack(second[-1])
    assert pulling.next()["jobId"] == ids[ids.index(second[-1]["jobId"]) + 230]


def test_large_bodies_are_handed_out_a_few_at_a_time_and_spend_no_attempt_on_that(gateway):
    pulling = Pulling(gateway)
    ids = pulling.held([{"text": "x" * 3 * 2**20}] * 3)
    batches = [pulling.pull(), pulling.pull()]
    assert [[(each["jobId"], each["attempt"]) for each in batch] for batch in batches] == [
        [(ids[0], 1), (ids[1], 1)],
        [(ids[2], 1)],
    ]
    assert len(json.loads(b64decode(batches[1][0]["bodyBase64"]))["text"]) == 3 * 2**20


def test_a_mask_that_is_saved_later_holds_for_what_waits_to_be_pulled(gateway):
    pulling = Pulling(gateway)
    pulling.held([{"card": "4242"}])
    mask = {"type": "mask", "config": {"fields": ["card"]}}
    gateway.call("PATCH", f"/pipelines/{pulling.pipeline['id']}", {"actions": [mask]})
    assert json.loads(b64decode(pulling.next()["bodyBase64"])) == {"card": "***MASKED***"}


def pull_during(pulling, edit, pull=None):
    """Makes the edit while the pull waits for the process that masks large bodies. Its rate allows no second lease."""
    gateway = pulling.gateway
    pulling.held([{"card": "4242", "email": "ada@example.com", "text": "x" * 2**17}] * 2)
    gateway.call("PATCH", f"/pipelines/{pulling.pipeline['id']}", {"actions": [mask("card")]})
    pulling.next(max=1, leaseSeconds=600)  # Starts that process.
    gateway.call("PATCH", pulling.path, {"ratePerSecond": 0.01})
    (worker,) = psutil.Process(gateway.role("ingest").process.pid).children()
    with ThreadPoolExecutor() as pool:
        worker.suspend()
        try:
            pulled = pool.submit(pull or pulling.pull)
            until(lambda: gateway.count("open_deliveries where state = 'sending'") == 2)
            edit()
        finally:
            worker.resume()
        return pulled.result()


@pytest.mark.parametrize("owner", ["pipeline", "subscriber"])
def test_a_mask_that_is_saved_while_a_pull_loads_its_bodies_holds_for_them(new_gateway, owner):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60))
    path = f"/pipelines/{pulling.pipeline['id']}" if owner == "pipeline" else pulling.path
    (delivery,) = pull_during(pulling, lambda: gateway.call("PATCH", path, {"actions": [mask("card", "email")]}))
    assert (json.loads(b64decode(delivery["bodyBase64"]))["email"], delivery["attempt"]) == ("***MASKED***", 1)
    assert pulling.ack(delivery)["count"] == 1


def test_headers_that_are_saved_while_a_pull_loads_its_bodies_go_with_them(new_gateway):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60), headers={"x-token": "old"})
    (delivery,) = pull_during(pulling, lambda: gateway.call("PATCH", pulling.path, {"headers": {"x-token": "new"}}))
    assert delivery["headers"]["x-token"] == "new"


def test_a_pause_while_a_pull_loads_its_bodies_holds_them_and_spends_no_attempt(new_gateway):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60))
    assert pull_during(pulling, lambda: gateway.call("PATCH", pulling.path, {"paused": True})) == []
    assert gateway.count("open_deliveries where state = 'held' and attempts = 0") == 1


def test_a_secret_that_is_revoked_while_its_pull_loads_gets_nothing_and_spends_no_attempt(new_gateway):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60))
    client = Client(gateway.url, pulling.subscriber["secret"])
    response = pull_during(
        pulling,
        lambda: gateway.call("POST", f"{pulling.path}/secret/rotate", {"revokeOld": True}),
        lambda: client.request("POST", f"{pulling.path}/pull", {}),
    )
    assert (response.status_code, gateway.count("open_deliveries where state = 'held' and attempts = 0")) == (401, 1)


@pytest.mark.parametrize(("method", "path"), [("DELETE", "/jobs/{}"), ("POST", "/jobs/{}/cancel")])
def test_a_job_that_is_erased_or_cancelled_while_a_pull_loads_it_is_not_handed_out(new_gateway, method, path):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60))

    def end_the_leased_jobs():
        for (job_id,) in gateway.query("select job_id from open_deliveries"):
            gateway.call(method, path.format(job_id))

    assert pull_during(pulling, end_the_leased_jobs) == []


def test_a_lease_that_is_cancelled_and_replayed_while_its_pull_loads_is_not_handed_out(new_gateway):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60))

    def cancel_and_replay():
        for (job_id,) in gateway.query("select job_id from open_deliveries"):
            gateway.call("POST", f"/jobs/{job_id}/cancel")
            assert gateway.call("POST", f"/jobs/{job_id}/replay", {"all": True})["count"] == 1

    assert pull_during(pulling, cancel_and_replay) == []


def test_a_temporary_subscribers_pull_does_not_wait_for_an_edit_that_begins_while_it_loads(new_gateway):
    pulling = Pulling(gateway := new_gateway(action_timeout_seconds=60), expiresAfterIdleSeconds=600)
    with ExitStack() as edit:
        pulled = pull_during(pulling, lambda: edit.enter_context(gateway.editing(pulling.pipeline)))
    assert len(pulled) == 1


def test_a_delivery_that_ends_while_an_admins_pull_waits_for_the_audit_log_is_not_handed_out(new_gateway):
    pulling = Pulling(gateway := new_gateway(), headers={"X-Key": "hunter2"})
    pulling.held([{}])
    with ThreadPoolExecutor() as pool:
        with gateway.holding("lock audit_log in share mode"):
            pulled = pool.submit(pulling.pull)
            until(lambda: gateway.count(WAITING_FOR_AUDIT_LOG))
            gateway.query("delete from open_deliveries")  # A cancellation would itself wait for the audit log.
        assert pulled.result() == []


def test_a_backlog_follows_its_subscriber_from_pulling_to_a_url_and_back(gateway, receiver):
    pulling, endpoint = Pulling(gateway, retry={"initialDelaySeconds": 600}), receiver.endpoint(500)
    (job_id,) = pulling.held([{}])
    assert gateway.change_subscriber(pulling.subscriber, url=endpoint.url)["pull"] is False
    assert endpoint.one().job_id == job_id
    assert refusal(gateway.request("POST", f"{pulling.path}/pull", {})) == (409, "not_pulling")
    gateway.job_when(job_id, lambda job: job["deliveries"])
    assert gateway.change_subscriber(pulling.subscriber, pull=True)["url"] is None
    assert pulling.next()["attempt"] == 2


def test_a_subscriber_that_expires_is_deleted_with_its_backlog_once_nobody_pulls(gateway):
    pulling = Pulling(gateway, expiresAfterIdleSeconds=2, name="laptop")
    assert pulling.pull(waitSeconds=3) == []
    job_id = gateway.send(pulling.pipeline)
    until(lambda: pulling.pull(leaseSeconds=3.5), 20, "a delivery")
    job = gateway.finished(job_id)
    assert (job["status"], job["deliveries"][0]["error"]) == ("cancelled", "The lease ran out: no ack within 3.5 s")
    assert gateway.request("GET", pulling.path).status_code == 404
    entry = gateway.call("GET", "/audit", params={"target": pulling.subscriber["id"]})[0]
    assert (entry["action"], entry["keyName"]) == ("subscriber.delete", "Fanpost")


def test_a_temporary_subscriber_that_uses_up_its_attempts_does_not_fail_the_job(gateway, receiver):
    pulling = Pulling(gateway, expiresAfterIdleSeconds=600, retry={"maxAttempts": 1})

    def refused_job():
        job_id = gateway.send(pulling.pipeline)
        pulling.ack(pulling.next(), error="HTTP 500")
        return gateway.finished(job_id)

    alone = refused_job()
    assert (alone["status"], alone["reason"]) == ("cancelled", "The temporary subscriber did not take it.")
    gateway.call("POST", f"/pipelines/{pulling.pipeline['id']}/subscribers", {"url": receiver.endpoint().url})
    job = refused_job()
    assert (job["status"], job["error"]) == ("completed", None)
    assert [(each["status"], each["error"]) for each in job["subscribers"]] == [
        ("cancelled", "The client reported a failure"),
        ("succeeded", None),
    ]
    assert gateway.call("GET", "/jobs", params={"pipelineId": pulling.pipeline["id"], "status": "failed"}) == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"disabled": True}, "The subscriber is disabled."), ({"actions": [mask("email")]}, "Its actions failed")],
)
def test_a_temporary_subscriber_that_gets_no_attempt_does_not_fail_the_job(gateway, receiver, settings, cause):
    temporary = {"pull": True, "expiresAfterIdleSeconds": 600, **settings}
    pipeline = gateway.pipeline(temporary, {"url": receiver.endpoint().url})
    job = gateway.finished(gateway.send(pipeline, b"\xff", content_type="image/png"))
    assert (job["status"], [each["status"] for each in job["subscribers"]]) == ("completed", ["cancelled", "succeeded"])
    assert job["subscribers"][0]["reason"].startswith(cause)


def test_a_pull_that_waits_keeps_a_subscriber_that_becomes_temporary_in_a_long_edit(new_gateway):
    pulling = Pulling(gateway := new_gateway())
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pulling.pull, waitSeconds=60)
        until_a_pull_waits(gateway)
        with gateway.holding("lock audit_log in share mode"):
            edit = pool.submit(gateway.change_subscriber, pulling.subscriber, expiresAfterIdleSeconds=2)
            until(lambda: gateway.count(WAITING_FOR_AUDIT_LOG + " and waitstart < now() - interval '3 s'"))
        edit.result()
        until_an_idle_subscriber_expires(gateway)
        job_id = gateway.send(pulling.pipeline)
        assert [each["jobId"] for each in waiting.result()] == [job_id]


def test_a_pull_during_a_long_edit_is_noted_after_it(gateway):
    pulling = Pulling(gateway, expiresAfterIdleSeconds=600)
    ((before,),) = gateway.query("select now()")
    with gateway.editing(pulling.pipeline):
        assert pulling.pull() == []
    pulling.until_noted(before)


def test_a_temporary_subscriber_does_not_expire_under_a_pull_that_waits_for_a_long_edit(gateway):
    pulling = Pulling(gateway, expiresAfterIdleSeconds=2)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pulling.pull, waitSeconds=60)
        pulling.until_noted()
        with gateway.editing(pulling.pipeline):
            until_an_idle_subscriber_expires(gateway)
        job_id = gateway.send(pulling.pipeline)
        assert [each["jobId"] for each in waiting.result()] == [job_id]


def test_a_pull_counts_as_activity_while_it_loads(new_gateway):
    pulling = Pulling(new_gateway(action_timeout_seconds=60), expiresAfterIdleSeconds=600)
    assert len(pull_during(pulling, lambda: [pulling.until_noted() for _ in range(2)])) == 1


@pytest.mark.parametrize("settings", [{}, {"expiresAfterIdleSeconds": 600}])
def test_a_long_edit_of_a_subscriber_leaves_its_pulls_empty_and_delays_no_other(gateway, settings):
    edited, other = Pulling(gateway, **settings), Pulling(gateway)
    (job_id,), (other_id,) = edited.held([{}]), other.held([{}])
    with ThreadPoolExecutor() as pool:
        with gateway.editing(edited.pipeline):
            waiting = pool.submit(edited.next)
            assert (other.next()["jobId"], edited.pull()) == (other_id, [])
        assert waiting.result()["jobId"] == job_id


def test_an_admins_pull_of_secret_headers_is_in_the_audit_log_once(gateway):
    pulling, plain = Pulling(gateway, headers={"X-Key": "hunter2"}), Pulling(gateway)

    def reveals(of):
        asked = {"target": of.subscriber["id"], "action": "subscriber.revealSecret"}
        return [each["details"] for each in gateway.call("GET", "/audit", params=asked)]

    pulling.held([{}] * 4)
    plain.held([{}])
    for client in (new_key(gateway, "operator"), Client(gateway.url, pulling.subscriber["secret"])):
        pulling.next(client, max=1)
    assert reveals(pulling) == []
    for each in (pulling, pulling, plain):
        each.next(max=1)
    assert (reveals(pulling), reveals(plain)) == ([{"headers": ["x-key"]}], [])


def test_a_lease_outlives_the_replica_that_gave_it_and_any_other_ends_it(new_gateway):
    gateway = new_gateway()
    pulling, other = Pulling(gateway), Client(gateway.add("ingest").url, gateway.key)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pulling.next, other, leaseSeconds=60)
        until_a_pull_waits(gateway)
        job_id = gateway.send(pulling.pipeline)
        delivery = waiting.result()
    for role in (gateway.roles[-1], gateway.role("notifier")):
        role.kill()
    assert pulling.ack(delivery)["count"] == 1
    assert (gateway.job(job_id)["status"], gateway.errors()) == ("completed", [])


def test_a_waiting_pull_gets_nothing_once_its_client_or_its_key_is_gone_and_ends_when_ingest_stops(new_gateway):
    gateway = new_gateway()
    pulling, operator, body = Pulling(gateway), new_key(gateway, "operator"), '{"waitSeconds": 50}'
    with socket.create_connection(("127.0.0.1", gateway.role("ingest").port)) as connection:
        head = f"POST {pulling.path}/pull HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.key}"
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        until_a_pull_waits(gateway)
    with ThreadPoolExecutor() as pool:
        revoked = pool.submit(operator.request, "POST", f"{pulling.path}/pull", {"waitSeconds": 50})
        until(lambda: gateway.call("GET", "/keys")[0]["lastUsedAt"], 20, "the key in use")
        gateway.call("DELETE", f"/keys/{operator.stored['id']}")
        gateway.send(pulling.pipeline)
        assert refusal(revoked.result()) == (401, "unauthorized")
        assert pulling.next()["attempt"] == 1
        expiring = Pulling(gateway, expiresAfterIdleSeconds=600)
        waiting = pool.submit(expiring.pull, waitSeconds=60)
        expiring.until_noted()
        gateway.role("ingest").stop()
        assert waiting.result() == []


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({}, "url"),
        ({"pull": True, "url": "http://127.0.0.1:9/"}, "url"),
        ({"pull": True, "method": "PUT"}, "method"),
        ({"url": "http://127.0.0.1:9/", "expiresAfterIdleSeconds": 60}, "expiresAfterIdleSeconds"),
    ],
)
def test_settings_that_do_not_fit_the_kind_of_subscriber_are_refused(gateway, settings, field):
    response = gateway.request("POST", f"/pipelines/{gateway.pipeline()['id']}/subscribers", settings)
    assert (response.status_code, [each["field"] for each in response.json()["error"]["details"]]) == (400, [field])
