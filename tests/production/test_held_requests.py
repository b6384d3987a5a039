"""Ingest reaches PostgreSQL through a proxy, which refuses connections for the length of an outage."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import asyncpg
import pytest

from fanpost.local.ports import claim_port
from ingest.receiving.held_requests import Bounds
from tests.chaos.faults import held_requests
from tests.chaos.proxy import Proxy
from tests.conftest import running_gateway
from tests.harness.background import run
from tests.harness.client import Client
from tests.harness.gateway import ROOT
from tests.harness.waiting import until
from tests.production.pgbouncer import pgbouncer


class Ingest(Client):
    def __init__(self, gateway, between=lambda url: url):
        """`between` takes the proxy's URL, and returns the one that ingest is given."""
        self.proxy = Proxy(gateway.database_url)
        self.database_url = between(self.proxy.url)
        self.role = gateway.add("ingest", database_url=self.database_url)
        super().__init__(self.role.url, gateway.key)
        self.senders = ThreadPoolExecutor(8)

    @contextmanager
    def outage(self):
        port, self.proxy.target_port = self.proxy.target_port, claim_port()
        try:
            assert self.proxy.reset()
            yield
        finally:
            self.proxy.target_port = port

    def held(self, *arguments, **options):
        """Posts a webhook, and returns its future answer once the request is held."""
        before = held_requests(self)
        answer = self.senders.submit(self.post, *arguments, **options)
        until(lambda: held_requests(self) > before)
        return answer

    def connect_and_post(self, token):
        sender = socket.create_connection(("127.0.0.1", self.role.port), timeout=30)
        sender.sendall(f"POST /webhooks/{token} HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{{}}".encode())
        return sender


@pytest.fixture(scope="module")
def gateway(services):
    with running_gateway(services, roles=["ingest"]) as gateway:
        yield gateway
        assert gateway.errors() == []


@pytest.fixture(scope="module")
def uncached(gateway):
    """Pipelines that exist when the ingest starts, and that it has had no webhook for."""
    return [gateway.pipeline() for _ in range(4)]


@pytest.fixture(scope="module")
def ingest(gateway, uncached):
    ingest = Ingest(gateway)
    yield ingest
    ingest.proxy.close()


def stored_bodies(gateway, pipeline):
    in_order = "select body from pending_jobs join payloads using (job_id) where pipeline_id = $1 order by seq"
    return [json.loads(body) for (body,) in gateway.query(in_order, pipeline["id"])]


def test_held_webhooks_are_stored_in_order_whether_or_not_their_pipeline_is_cached(gateway, ingest, uncached):
    cached, other = gateway.pipeline(), uncached.pop()
    first = ingest.post(cached, {"n": -1}, headers={"Idempotency-Key": "k"}).json()["jobId"]
    with ingest.outage():
        answers = [ingest.held(each, {"n": n}) for n in range(3) for each in (cached, other)]
        repeat = ingest.held(cached, {"n": -1}, headers={"Idempotency-Key": "k"})
        assert ingest.request("GET", "/ready").status_code == 200
    assert [answer.result().status_code for answer in answers] == [202] * 6
    assert repeat.result().json()["jobId"] == first
    assert stored_bodies(gateway, cached)[1:] == stored_bodies(gateway, other) == [{"n": n} for n in range(3)]


def test_a_webhook_whose_sender_hung_up_is_stored(gateway, ingest, uncached):
    pipeline = uncached.pop()
    with ingest.outage(), ingest.connect_and_post(pipeline["sourceToken"]) as sender:
        until(lambda: held_requests(ingest))
        sender.shutdown(socket.SHUT_WR)
        assert sender.recv(1) == b""
    assert until(lambda: stored_bodies(gateway, pipeline)) == [{}]


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}])
def test_a_commit_whose_answer_was_lost_makes_one_job_even_if_the_pipeline_changed(gateway, ingest, headers):
    pipeline, locker = gateway.pipeline(), run(asyncpg.connect(gateway.database_url))
    ingest.send(pipeline, {"n": 0})
    run(locker.execute("begin; lock table payloads"))
    answer = ingest.senders.submit(ingest.post, pipeline, {"n": 1}, headers=headers)
    until(lambda: gateway.count("pg_locks where relation = 'payloads'::regclass and not granted"))
    ingest.proxy.silence()
    run(locker.close())
    until(lambda: len(stored_bodies(gateway, pipeline)) == 2)
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"name": "changed"})
    assert not answer.done()
    ingest.proxy.heal()
    ingest.proxy.reset()
    receipt = answer.result().json()
    assert (gateway.job(receipt["jobId"])["payload"], "duplicate" in receipt) == ({"n": 1}, False)
    assert stored_bodies(gateway, pipeline) == [{"n": 0}, {"n": 1}]


def test_unknown_tokens_have_a_bound_of_their_own(gateway, ingest, uncached):
    pipeline, most = uncached.pop(), Bounds().unlikely
    with ExitStack() as stack:
        with ingest.outage():
            strangers = [stack.enter_context(ingest.connect_and_post(f"unknown{n}")) for n in range(most)]
            until(lambda: held_requests(ingest) == most)
            assert ingest.post({"sourceToken": "oneTooMany"}).status_code == 503
            answer = ingest.held(pipeline)
        assert answer.result().status_code == 202
        assert {stranger.recv(12) for stranger in strangers} == {b"HTTP/1.1 404"}


def test_a_provider_that_waits_less_is_refused_first_and_that_is_listed_afterwards(gateway, ingest):
    slack, patient = gateway.pipeline(source={"provider": "slack", "secret": "s"}), gateway.pipeline()
    assert (ingest.post(slack).status_code, ingest.post(patient).status_code) == (401, 202)
    with ingest.outage():
        answer, refusal = ingest.held(patient), ingest.post(slack)
    assert (refusal.status_code, refusal.headers["Retry-After"], answer.result().status_code) == (503, "1", 202)
    until(lambda: "database_unavailable" in gateway.request("GET", f"/pipelines/{slack['id']}/rejections").text)


def test_a_replica_that_is_told_to_stop_still_stores_what_it_holds(gateway):
    pipeline, ingest = gateway.pipeline(), Ingest(gateway)
    with ingest.outage():
        answer = ingest.held(pipeline)
        ingest.role.process.terminate()
        until(lambda: "stopping" in ingest.role.log_path.read_text())
    assert (answer.result().status_code, ingest.role.process.wait(60)) == (202, 0)
    assert stored_bodies(gateway, pipeline) == [{}]
    ingest.proxy.close()


def test_once_a_replaced_token_has_been_refused_its_bodies_are_not_read(gateway, ingest, uncached):
    pipeline = uncached.pop()
    gateway.call("POST", f"/pipelines/{pipeline['id']}/token/rotate")
    assert ingest.post(pipeline).status_code == 404
    with socket.create_connection(("127.0.0.1", ingest.role.port), timeout=60) as sender:
        head = f"POST /webhooks/{pipeline['sourceToken']} HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000\r\n\r\n"
        sender.sendall(head.encode())
        assert sender.recv(12) == b"HTTP/1.1 404"


async def pooler_refuses(url):
    """PgBouncer keeps a query waiting until it has failed to reach the server."""
    connection = None
    try:
        connection = await asyncpg.connect(url, timeout=0.5)
        await connection.execute("select", timeout=0.5)
    except (TimeoutError, asyncpg.PostgresError) as error:
        return "server_login_retry" in str(error)
    finally:
        if connection:
            connection.terminate()
    return False


def test_with_the_documented_setting_pgbouncer_lets_held_webhooks_through_in_time(gateway):
    documented = dict(
        re.findall(r"`(server_login_retry) = (\d+)`", (ROOT / "docs/reference/postgresql.md").read_text())
    )
    with ExitStack() as stack:
        pipeline = gateway.pipeline()
        ingest = Ingest(gateway, lambda url: stack.enter_context(pgbouncer(url, pool_mode="transaction", **documented)))
        stack.callback(ingest.proxy.close)
        stack.callback(ingest.role.kill)
        ingest.send(pipeline)
        with ingest.outage():
            until(lambda: run(pooler_refuses(ingest.database_url)))
            answer = ingest.held(pipeline)
        assert answer.result().status_code == 202
