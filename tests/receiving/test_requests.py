import gzip
import socket

import pytest

from tests.actions.running import upper
from tests.conftest import running_gateway
from tests.harness.waiting import until
from tests.receiving.wire import answer_to, begin_request, path_of


@pytest.fixture(scope="module")
def strict(services):
    with running_gateway(services, roles=["ingest"], max_body_bytes=1000, body_timeout_seconds=2) as gateway:
        yield gateway
        assert gateway.errors() == []


def job_count(gateway, pipeline):
    return gateway.count(f"jobs where pipeline_id = '{pipeline['id']}'")


@pytest.mark.parametrize(("method", "suffix"), [("POST", ""), ("PUT", ""), ("POST", "/")])
def test_a_webhook_is_committed_before_its_202(strict, method, suffix):
    response = strict.post(strict.pipeline(), {"a": 1}, method=method, suffix=suffix)
    job = strict.job(response.json()["jobId"])
    receipt = {"success": True, "status": "accepted", "message": "Webhook received and queued", "jobId": job["id"]}
    assert (response.status_code, response.json()) == (202, receipt)
    assert (job["status"], job["payload"]) == ("pending", {"a": 1})


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_probe_is_answered_and_makes_no_job(gateway, method):
    pipeline = gateway.pipeline(source={"provider": "github", "secret": "s"})
    assert (gateway.post(pipeline, b"", method=method).status_code, job_count(gateway, pipeline)) == (200, 0)


@pytest.mark.parametrize("token", ["0" * 40, "%00", "%FF", "é"])
def test_an_unknown_token_is_not_found(gateway, token):
    response = gateway.post({"sourceToken": token})
    assert (response.status_code, response.json()["error"]["code"]) == (404, "unknown_token")


def test_a_body_over_the_limit_is_refused_however_it_arrives(strict):
    pipeline, zipped = strict.pipeline(), {"Content-Encoding": "gzip"}
    for size, status in [(1000, 202), (1001, 413), (1_000_000, 413)]:
        assert strict.post(pipeline, gzip.compress(b"x" * size), headers=zipped).status_code == status
    assert [strict.post(pipeline, b"x" * size).status_code for size in (1000, 1001)] == [202, 413]
    assert strict.request("POST", path_of(pipeline).decode(), data=iter([b"x" * 600] * 2)).status_code == 413
    assert job_count(strict, pipeline) == 2


def test_a_stalled_body_is_timed_out(strict):
    status, answer = answer_to(begin_request(strict, path_of(strict.pipeline()), body=b"{", length=10))
    assert (status, answer["error"]["code"]) == (408, "body_timeout")


def test_a_body_that_breaks_off_makes_no_job(gateway):
    pipeline = gateway.pipeline()
    gateway.post(pipeline, method="GET")
    with begin_request(gateway, path_of(pipeline), body=b"{}", length=10) as connection:
        connection.shutdown(socket.SHUT_WR)
        (rejection,) = until(lambda: gateway.call("GET", f"/pipelines/{pipeline['id']}/rejections"))
    assert (rejection["code"], job_count(gateway, pipeline)) == ("body_incomplete", 0)


def test_odd_requests_harm_no_other_in_their_batch(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, actions=[upper("a")], forwardHeaders=["X-Odd"])
    odd = [b"X-Odd: \xff\xfe", b"Idempotency-Key: \xff", b"X-GitHub-Event: \xff", b"Content-Type: a/\xff; x=\xff"]
    odd += [b"X-GitHub-Delivery: \xed\xa0\xbd", b"User-Agent: \xff"]
    requests = [(header, body) for header in odd for body in (b"{", rb'{"a":"\u0000\ud83d"}')]
    target = path_of(pipeline) + b"?a=%00&%FF=%ED%A0%BD"
    connections = [begin_request(gateway, target, header, body=body) for header, body in requests]
    answers = [answer_to(connection) for connection in connections]
    assert [status for status, _ in answers] == [400, 202] * len(odd)
    jobs = [gateway.finished(answer["jobId"]) for _, answer in answers[1::2]]
    assert {job["status"] for job in jobs} == {"completed"}
    assert (jobs[0]["headers"]["x-odd"], jobs[0]["query"]["a"]) == ("\ufffd\ufffd", "\0")
    assert len(gateway.call("GET", f"/pipelines/{pipeline['id']}/rejections")) == len(odd)


def test_a_job_that_the_database_refuses_fails_alone(new_gateway):
    gateway = new_gateway(roles=["ingest"])
    gateway.query("alter table payloads add check (body <> 'bad')")
    path, bodies = path_of(gateway.pipeline()), [b"good"] * 10 + [b"bad"] + [b"good"] * 10
    connections = [begin_request(gateway, path, body=body) for body in bodies]
    assert [answer_to(connection)[0] for connection in connections] == [202] * 10 + [500] + [202] * 10


def test_headers_are_stored_and_passed_on_without_credentials(gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint, forwardHeaders=["X-Tenant"])
    credentials = ["Authorization", "Cookie", "X-Api-Key", "X-Gitlab-Token", "X-Hub-Signature-256", "Stripe-Signature"]
    headers = dict.fromkeys(credentials, "hunter2") | {"X-Original-URI": path_of(pipeline).decode()}
    headers |= {"X-Tenant": "t", "X-GitHub-Event": "push", "X-GitHub-Delivery": "d", "X-Other": "o"}
    job = gateway.finished(gateway.send(pipeline, headers=headers, suffix="?access_token=hunter2&page=2"))
    sent = endpoint.one().headers
    assert (job["headers"]["x-other"], job["query"], job["eventType"]) == ("o", {"page": "2"}, "push")
    names = ["x-tenant", "x-github-event", "x-github-delivery", "x-other"]
    assert [sent.get(name) for name in names] == ["t", "push", "d", None]
    everything = str(gateway.query("select p::text from payloads p where job_id = $1", job["id"])) + str(sent)
    for secret in ("hunter2", pipeline["sourceToken"]):
        assert secret not in everything + gateway.logs()
