"""`fanpost listen` as a client that pulls."""

import re
import signal
import socket
import subprocess

import pytest
import stripe
from standardwebhooks import Webhook

from fanpost.client.api import Client, NotFanpost, Refused, ServerUnavailable
from fanpost.listening import pulling
from fanpost.listening.forwarding import Forwarder, handler_url, print_only
from shared.ids import created_at
from shared.signatures import new_secret
from tests.harness.receiver import hang, respond
from tests.harness.waiting import until


def subscribers_of(gateway, pipeline):
    return gateway.call("GET", f"/pipelines/{pipeline['id']}")["subscribers"]


def printed_secret(listener):
    return re.search(r"whsec_\S+", listener.errors())[0]


def error_of_forwarding(url):
    forward = Forwarder(url, 20, as_json=False, is_brief=True)
    return forward(pulling.Delivery("receipt", "job", 1, {}, "", b"{}")).result().error


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("3000", "http://localhost:3000"),
        (" :3000/hook ", "http://localhost:3000/hook"),
        ("3000/hook?next=http://a", "http://localhost:3000/hook?next=http://a"),
        ("localhost:3000/hook", "http://localhost:3000/hook"),
        ("127.0.0.1:3000", "http://127.0.0.1:3000"),
        ("[::1]:3000/hook", "http://[::1]:3000/hook"),
        ("https://app.test/hook", "https://app.test/hook"),
    ],
)
def test_a_handler_is_named_as_people_type_it(typed, url):
    assert handler_url(typed) == url


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--forward", "3000"), "--forward needs --pipeline"),
        (("-p", "orders", "--forward", "/hook"), "needs a port or a host"),
        (("-p", "orders", "--forward", "99999"), "invalid host or port"),
        (("-p", "orders", "--port", "3000"), "use --forward"),
        (("-p", "orders", "--secret", "not-a-secret!"), "--sign-as-secret"),
        (("-p", "orders", "--sign-as-secret", "hunter2"), "needs --sign-as"),
        (("--subscriber", "worker", "--event-type", "a"), "would change the subscriber"),
    ],
)
def test_an_option_that_could_not_take_effect_is_refused(fanpost, arguments, cause):
    assert cause in fanpost.error("listen", *arguments, code=2)


def test_the_handler_gets_the_bytes_headers_and_query_and_nothing_is_left(fanpost, gateway, receiver):
    pipeline = gateway.pipeline(forwardQuery=True, forwardHeaders=["X-Shop"])
    handler, proxy = receiver.endpoint(respond(201, text="thanks \x1b[2J")), receiver.endpoint()
    fanpost.environment |= {"http_proxy": proxy.url, "ALL_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""}
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", f"{receiver.port}/{handler.name}?own=1")
    body, headers = b"\xff\x00 1.10\r\n", {"X-Shop": "café".encode()}
    job_id = gateway.send(pipeline, body, content_type="application/x-raw", headers=headers, suffix="?a=%2F+b&a=")
    assert gateway.finished(job_id)["status"] == "completed"
    got = handler.one()
    assert (got.body, got.target) == (body, f"/{handler.name}?own=1&a=%2F+b&a=")
    assert (got.headers["content-type"], got.headers["x-shop"]) == ("application/x-raw", "café")
    assert not got.headers.keys() & {"accept", "accept-encoding"}
    assert re.search(rf"201 in \d+ ms  job {job_id}, attempt 1", listener.output())
    assert "thanks \\u001b[2J" in listener.output()
    gateway.send(pipeline, b'{"n": 1.10}')
    signed = handler.wait(2)[1]
    assert Webhook(printed_secret(listener)).verify(signed.body, signed.headers) == {"n": 1.1}
    assert listener.interrupt() == 130
    assert subscribers_of(gateway, pipeline) == []
    assert "Traceback" not in listener.errors()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_deletes_the_subscriber_even_while_the_handler_hangs(fanpost, gateway, receiver, number):
    pipeline, handler = gateway.pipeline(), receiver.endpoint(hang)
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url)
    job_id = gateway.send(pipeline)
    handler.wait()
    listener.process.send_signal(number)
    assert listener.process.wait(20) == 128 + number
    assert listener.errors().endswith("until Ctrl-C.\n")
    assert subscribers_of(gateway, pipeline) == []
    gateway.finished(job_id)


def test_a_failure_is_logged_without_the_answers_body_and_comes_again(fanpost, gateway, receiver):
    elsewhere = receiver.endpoint()
    handler = receiver.endpoint(respond(307, headers={"Location": elsewhere.url}, text="a local secret"), 204)
    pipeline = gateway.pipeline(retry={"maxAttempts": 1})
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url, "--json")
    job = gateway.finished(gateway.send(pipeline))
    assert (job["status"], elsewhere.requests) == ("completed", [])
    assert "The handler answered 307." in job["deliveries"][0]["error"]
    assert "a local secret" not in str(job)
    seen = [(each["attempt"], each["status"], each["answer"]["body"], each["body"]) for each in listener.records()]
    assert seen == [(1, 307, "a local secret", "{}"), (2, 204, "", "{}")]


@pytest.mark.parametrize("headers", [{"Content-Security-Policy": "x" * 9000}, {"Content-Encoding": "br"}])
def test_a_200_is_a_success_whatever_its_headers(receiver, headers):
    assert error_of_forwarding(receiver.endpoint(respond(200, headers=headers, text="ok")).url) is None


def test_https_to_a_handler_that_speaks_http_names_the_fix(receiver):
    assert "forward to http://" in error_of_forwarding(receiver.endpoint().url.replace("http:", "https:"))


def test_a_handler_that_starts_late_gets_the_delivery(fanpost, gateway):
    pipeline = gateway.pipeline()
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", f"127.0.0.1:{port}")
        job_id = gateway.send(pipeline)
        assert f"No handler is running at 127.0.0.1:{port}." in until(listener.output).splitlines()[0]
    fanpost.start("listen", "--port", str(port), "--secret", printed_secret(listener))
    assert gateway.finished(job_id)["status"] == "completed"


def test_a_handler_that_verifies_stripe_works_unchanged_on_the_chosen_events(fanpost, gateway, receiver):
    pipeline, handler = gateway.pipeline(eventTypeFrom="body.type"), receiver.endpoint()
    options = ("--sign-as", "stripe", "--event-type", "invoice.*", "--secret", secret := new_secret())
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url, *options)
    for type_ in ("charge.failed", "invoice.paid"):
        gateway.finished(gateway.send(pipeline, {"type": type_}))
    got = handler.one()
    assert got.json == {"type": "invoice.paid"}
    assert stripe.WebhookSignature.verify_header(got.body.decode(), got.headers["stripe-signature"], secret)
    assert secret not in listener.errors()


def test_a_frozen_process_leaves_nothing_and_goes_on_with_the_same_secret_when_it_wakes(fanpost, gateway, receiver):
    pipeline, handler = gateway.pipeline(), receiver.endpoint()
    # A pull that is under way leases the next delivery, and a subscriber does not expire during a lease.
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url, "--timeout-seconds", "3")
    (first,) = subscribers_of(gateway, pipeline)
    assert (first["name"].startswith("listen-"), first["expiresAfterIdleSeconds"]) == (True, 90)
    listener.process.send_signal(signal.SIGSTOP)
    gateway.change_subscriber(first, expiresAfterIdleSeconds=1)
    cancelled = gateway.send(pipeline)
    until(lambda: not subscribers_of(gateway, pipeline), 40, interval_s=0.2)
    gateway.finished(cancelled)
    gateway.finished(missed := gateway.send(pipeline))
    listener.process.send_signal(signal.SIGCONT)
    until(lambda: "with the same secret" in listener.errors(), what=listener.errors)
    fanpost(*re.search("fanpost (backfill .*)", listener.errors())[1].split(), "--yes")
    until(lambda: f"job {missed}" in listener.output())
    assert gateway.finished(gateway.send(pipeline, {"n": 2}))["status"] == "completed"
    assert Webhook(printed_secret(listener)).verify(handler.requests[-1].body, handler.requests[-1].headers)
    assert listener.interrupt() == 130
    assert subscribers_of(gateway, pipeline) == []


def test_it_goes_on_after_the_server_was_away(fanpost, new_gateway):
    gateway = new_gateway()
    fanpost.environment |= {"FANPOST_URL": gateway.url, "FANPOST_API_KEY": gateway.key}
    listener = fanpost.start("listen", "-p", (pipeline := gateway.pipeline())["name"], "--brief")
    gateway.role("ingest").kill()
    until(lambda: "Still trying" in listener.errors())
    gateway.role("ingest").start()
    gateway.role("ingest").wait_ready()
    assert gateway.finished(job_id := gateway.send(pipeline))["status"] == "completed"
    assert [job_id in line for line in listener.output().splitlines()] == [True]
    assert listener.errors().count("Still trying") == 1


def test_the_pauses_in_an_outage_grow_and_a_refusal_ends_them(monkeypatch):
    failures = [ServerUnavailable("away"), NotFanpost(404, "a proxy", []), *[Refused(500, "broken", [])] * 5]
    failures.append(Refused(403, "no", []))
    monkeypatch.setattr(pulling.time, "sleep", (pauses := []).append)

    def call():
        raise failures.pop(0)

    with pytest.raises(Refused, match="no"):
        pulling.through_outages(call)
    assert pauses == [0.5, 1, 2, 4, 8, 10, 10]


def test_an_existing_subscriber_needs_only_an_operator_or_its_secret_and_stays(fanpost, gateway, key_of, name):
    pipeline = gateway.pipeline({"name": name, "pull": True})
    (subscriber,) = pipeline["subscribers"]
    operator = key_of("operator")
    assert "role admin" in fanpost.error("listen", "-p", pipeline["name"], **operator)
    by_secret = ("--subscriber", subscriber["id"], "--secret")
    for variables, arguments in (
        (operator, ("--subscriber", name)),
        ({"FANPOST_API_KEY": ""}, (*by_secret, subscriber["secret"])),
    ):
        fanpost.environment |= variables
        listener = fanpost.start("listen", *arguments, "--json")
        assert gateway.finished(job_id := gateway.send(pipeline))["status"] == "completed"
        assert [each["jobId"] for each in listener.records()] == [job_id]
        assert listener.interrupt() == 130
    assert "refused the secret" in fanpost.error("listen", *by_secret, new_secret())
    assert len(subscribers_of(gateway, pipeline)) == 1


def test_what_could_not_be_printed_is_not_acknowledged(fanpost, gateway, name):
    pipeline = gateway.pipeline({"name": name, "pull": True})
    listener = fanpost.start("listen", "--subscriber", name, stdout=subprocess.PIPE)
    listener.process.stdout.close()
    job_id = gateway.send(pipeline)
    assert listener.process.wait(20) == 1
    assert "Traceback" not in listener.errors()
    assert gateway.job(job_id)["status"] == "processing"


def test_a_request_that_hangs_delays_no_later_delivery(fanpost, gateway, receiver):
    pipeline, handler = gateway.pipeline(), receiver.endpoint(hang, 200)
    fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url, "--timeout-seconds", "60")
    hanging = gateway.send(pipeline)
    handler.wait()
    for later in gateway.send_many(pipeline, [{}] * 25):
        assert gateway.finished(later)["status"] == "completed"
    assert (handler.open, gateway.job(hanging)["status"]) == (1, "processing")


def test_the_handler_gets_ten_requests_at_a_time(fanpost, gateway, receiver, name):
    pipeline, handler = gateway.pipeline({"name": name, "pull": True}), receiver.endpoint(hang)
    job_ids = gateway.send_many(pipeline, [{}] * 12)
    for job_id in job_ids:
        gateway.job_when(job_id, lambda job: job["status"] == "processing")
    fanpost.start("listen", "--subscriber", name, "--forward", handler.url)
    handler.wait(10)
    left = gateway.call("POST", f"/subscribers/{pipeline['subscribers'][0]['id']}/pull", {"waitSeconds": 5})
    assert (len(left), handler.most_open) == (2, 10)


def test_a_large_body_is_forwarded_whole_and_printed_in_part(fanpost, gateway, receiver):
    pipeline, handler = gateway.pipeline(), receiver.endpoint()
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url)
    gateway.finished(gateway.send(pipeline, body := ("é" * 50_000).encode(), content_type="text/plain"))
    assert handler.one().body == body
    assert f"\n{'é' * 20_000}\n… and 30,000 more characters. --json prints all.\n" in listener.output()


def test_the_backfill_after_a_deletion_covers_a_request_that_was_still_open(fanpost, gateway, receiver):
    pipeline, handler = gateway.pipeline(), receiver.endpoint(hang, 200)
    gateway.finished(earlier := gateway.send(pipeline))
    listener = fanpost.start("listen", "-p", pipeline["name"], "--forward", handler.url)
    hanging = gateway.send(pipeline)
    handler.wait()
    gateway.finished(gateway.send(pipeline))
    gateway.call("DELETE", f"/subscribers/{subscribers_of(gateway, pipeline)[0]['id']}")
    command = until(lambda: re.search("fanpost (backfill .*)", listener.errors()), what=listener.errors)[1]
    fanpost(*command.split(), "--yes", "--wait")
    assert (hanging in handler.delivered_ids(), earlier in handler.delivered_ids()) == (True, False)


def test_the_backfill_after_a_deletion_covers_a_backlog_that_was_not_pulled_yet(gateway):
    pipeline = gateway.pipeline({"pull": True, "maxConcurrency": 1})
    subscriber_id = pipeline["subscribers"][0]["id"]
    _, waiting = gateway.send_many(pipeline, [{}, {}], at_once=1)
    gateway.job_when(waiting, lambda job: job["status"] == "processing")

    def take_one_and_lose_the_subscriber(delivery):
        gateway.call("DELETE", f"/subscribers/{subscriber_id}")
        return print_only(delivery, as_json=False, is_brief=True)

    puller = pulling.Puller(Client(gateway.url, gateway.key), subscriber_id, 20)
    with pytest.raises(pulling.SubscriberGone):
        puller.run(take_one_and_lose_the_subscriber)
    assert puller.delivered_until <= created_at(waiting)
