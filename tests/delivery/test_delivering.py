import asyncio
import base64
import json
import socket
import ssl

import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from tests.harness.background import run
from tests.harness.receiver import Receiver, hang, respond

ONCE = {"maxAttempts": 1}


def only_attempt(gateway, subscriber):
    pipeline = gateway.pipeline(subscriber, retry=ONCE)
    (attempt,) = gateway.finished(gateway.send(pipeline))["deliveries"]
    return attempt


@pytest.fixture
def raw_server():
    """Answers each request with the given bytes, which need not be HTTP, and then closes or stalls."""
    servers = []

    def start(answer, *, stall=False):
        async def serve(reader, writer):
            await reader.readuntil(b"{}")
            writer.write(answer)
            if stall:
                await reader.read()
            writer.close()

        servers.append(run(asyncio.start_server(serve, "127.0.0.1", 0)))
        return f"http://127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}/"

    async def close():
        for server in servers:
            server.close()

    yield start
    run(close())


def test_a_webhook_reaches_every_subscriber_signed_and_unchanged(gateway, receiver):
    endpoints = [receiver.endpoint() for _ in range(3)]
    pipeline, body = gateway.pipeline(*endpoints), b'{ "n" :  1 }\n'
    job = gateway.finished(gateway.send(pipeline, body))
    assert job["status"] == "completed"
    assert [attempt["success"] for attempt in job["deliveries"]] == [True] * 3
    assert [delivery["status"] for delivery in job["subscribers"]] == ["succeeded"] * 3
    for endpoint, subscriber in zip(endpoints, pipeline["subscribers"], strict=True):
        request = endpoint.one()
        assert (request.body, request.job_id) == (body, job["id"])
        assert Webhook(subscriber["secret"]).verify(request.body, request.headers) == {"n": 1}
    with pytest.raises(WebhookVerificationError):
        Webhook(pipeline["subscribers"][0]["secret"]).verify(request.body, request.headers)


def test_after_a_rotation_both_secrets_sign_until_the_old_one_expires(gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint())
    (subscriber,) = pipeline["subscribers"]
    gateway.finished(gateway.send(pipeline))
    new = gateway.call("POST", f"/subscribers/{subscriber['id']}/secret/rotate")["secret"]
    gateway.send(pipeline)
    request = endpoint.wait(2)[1]
    assert [Webhook(secret).verify(request.body, request.headers) for secret in (new, subscriber["secret"])] == [{}, {}]

    expired = json.dumps([{"secret": subscriber["secret"], "expiresAt": "2020-01-01T00:00:00Z"}])
    gateway.query(
        "update subscribers set old_secrets = $2, version = version + 1 where id = $1", subscriber["id"], expired
    )
    gateway.send(pipeline)
    request = endpoint.wait(3)[2]
    assert Webhook(new).verify(request.body, request.headers) == {}
    assert len(request.headers["webhook-signature"].split()) == 1


@pytest.mark.parametrize(
    ("saved", "sent"),
    [
        ("/hook?sp=%2Fa%2Fb&sig=x%2By", None),
        ("/a%2fb/../c//d;e=1?x=[1]&y=a+b&z=%7E&z", None),
        ("/" + "x" * 1500, None),
        ("/café?q=a b#part", "/caf%C3%A9?q=a%20b"),
    ],
)
def test_the_url_goes_out_as_it_was_saved(gateway, receiver, saved, sent):
    endpoint = receiver.endpoint()
    gateway.send(gateway.pipeline(endpoint.url + saved))
    assert endpoint.one().target == f"/{endpoint.name}{sent or saved}"


def test_credentials_and_headers_are_sent_but_never_shown_or_logged(gateway, receiver):
    endpoint = receiver.endpoint(500)
    url = endpoint.url.replace("//", "//us%40er:pa%2Fss-w0rd@")
    pipeline = gateway.pipeline({"url": url, "headers": {"X-Key": "header-s3cret"}}, retry=ONCE)
    job = gateway.finished(gateway.send(pipeline, {"note": "payload-text"}))
    headers = endpoint.one().headers
    assert headers["authorization"] == "Basic " + base64.b64encode(b"us@er:pa/ss-w0rd").decode()
    assert headers["x-key"] == "header-s3cret"
    assert job["deliveries"][0]["subscriberUrl"] == url.replace("us%40er:pa%2Fss-w0rd", "***:***")
    assert job["id"] in gateway.logs()
    for secret in ("ss-w0rd", "header-s3cret", pipeline["subscribers"][0]["secret"], pipeline["sourceToken"]):
        assert secret not in gateway.logs() + str(job)
    assert "payload-text" not in gateway.logs()


def test_only_the_expected_headers_are_sent_and_empty_or_accented_values_arrive_as_saved(gateway, receiver):
    endpoint, own = receiver.endpoint(), {"x-empty": "", "x-name": "Zoë", "accept": "text/plain"}
    gateway.send(gateway.pipeline({"url": endpoint.url, "headers": own}), b"x" * 2**21)
    headers = endpoint.one().headers
    assert {name: headers.pop(name) for name in own} == own
    transport = {"host", "user-agent", "accept-encoding", "content-type", "content-length"}
    assert headers.keys() == transport | {"webhook-id", "webhook-timestamp", "webhook-signature"}


def test_a_cookie_from_one_subscriber_is_sent_to_none(gateway, receiver):
    endpoint = receiver.endpoint(respond(200, headers={"Set-Cookie": "session=1; Path=/"}))
    pipeline = gateway.pipeline(endpoint.url.replace("127.0.0.1", "localhost"))
    gateway.finished(gateway.send(pipeline))
    gateway.send(pipeline)
    assert "cookie" not in endpoint.wait(2)[1].headers


@pytest.mark.parametrize(
    ("answer", "status", "body"),
    [
        (200, 200, ""),
        (204, 204, ""),
        (respond(200, text="<html>ok</html>", content_type="text/html"), 200, "<html>ok</html>"),
        (respond(299, body=b"a\x00b\xff"), 299, "a\x00b\ufffd"),
        (respond(200, body=b"not gzip", headers={"Content-Encoding": "gzip"}), 200, "not gzip"),
    ],
)
def test_any_2xx_succeeds_whatever_its_body(gateway, receiver, answer, status, body):
    attempt = only_attempt(gateway, receiver.endpoint(answer))
    assert (attempt["success"], attempt["statusCode"], attempt["responseBody"]) == (True, status, body)


def test_only_the_start_of_a_50_mb_answer_is_kept(gateway, receiver):
    attempt = only_attempt(gateway, receiver.endpoint(respond(200, body=b"x" * 50 * 2**20)))
    assert (attempt["success"], attempt["responseBody"]) == (True, "x" * 4096)


@pytest.mark.parametrize("stall", [True, False])
def test_a_200_whose_body_never_ends_is_a_success(gateway, raw_server, stall):
    attempt = only_attempt(gateway, raw_server(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\nabc", stall=stall))
    assert (attempt["success"], attempt["statusCode"]) == (True, 200)


def test_a_redirect_is_a_failure_and_is_not_followed(gateway, receiver):
    elsewhere = receiver.endpoint()
    attempt = only_attempt(gateway, receiver.endpoint(respond(302, headers={"Location": elsewhere.url})))
    assert (attempt["success"], attempt["error"]) == (False, "HTTP 302 Found; redirects are not followed")
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"", "The connection was closed before an answer came"),
        (b"SSH-2.0\x00\xff\r\n\r\n", "The answer was not valid HTTP"),
        (b"HTTP/1.1 599 \xff\xfe\r\nretry-after: \xff\r\ncontent-length: 0\r\n\r\n", "HTTP 599"),
    ],
)
def test_a_broken_answer_is_logged_with_a_plain_cause(gateway, raw_server, answer, cause):
    assert only_attempt(gateway, raw_server(answer))["error"] == cause


def test_a_timeout_covers_the_whole_attempt(gateway, receiver):
    attempt = only_attempt(gateway, {"url": receiver.endpoint(hang).url, "timeoutSeconds": 0.3})
    assert attempt["error"] == "Timed out: no answer within 0.3 s"
    assert attempt["durationMs"] >= 290


def test_failures_to_look_up_connect_or_shake_hands_are_logged_and_retried(gateway, receiver):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {
            # No DNS query can hold a label this long, so the lookup fails without leaving the machine.
            f"http://{'x' * 64}.invalid/": "DNS lookup failed",
            f"http://127.0.0.1:{closed.getsockname()[1]}/": "Could not connect: connection refused",
            receiver.endpoint().url.replace("http:", "https:"): "TLS failed",
        }
        pipeline = gateway.pipeline(*urls, retry={"maxAttempts": 2, "initialDelaySeconds": 0.1})
        job = gateway.finished(gateway.send(pipeline))
    assert job["status"] == "failed"
    for url, cause in urls.items():
        attempts = [each for each in job["deliveries"] if each["subscriberUrl"] == url]
        assert [(each["statusCode"], each["error"][: len(cause)]) for each in attempts] == [(None, cause)] * 2


def test_https_needs_a_trusted_certificate(gateway, new_gateway, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    receiver = Receiver(context)
    try:
        assert "refused (unable to get local issuer certificate)" in only_attempt(gateway, receiver.endpoint())["error"]
        trusting = new_gateway(environment={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
        assert only_attempt(trusting, receiver.endpoint())["success"]
    finally:
        receiver.close()


def test_the_guard_judges_the_address_that_is_dialled(new_gateway, receiver):
    gateway = new_gateway(roles=["ingest", "splitter"])
    gateway.add("notifier", allow_networks="")
    endpoint = receiver.endpoint()
    for url in (endpoint.url, endpoint.url.replace("127.0.0.1", "localhost")):
        error = only_attempt(gateway, url)["error"]
        assert error.startswith("Blocked: ")
        assert "FANPOST_ALLOW_NETWORKS" in error
    assert endpoint.requests == []


def test_a_large_body_reaches_several_subscribers_whole(gateway, receiver):
    endpoints, body = [receiver.endpoint() for _ in range(3)], bytes(range(256)) * 20_000
    gateway.send(gateway.pipeline(*endpoints), body, content_type="application/octet-stream")
    assert [endpoint.one().body == body for endpoint in endpoints] == [True] * 3


def test_a_body_without_a_content_type_is_sent_without_one(gateway, receiver):
    gateway.send(gateway.pipeline(endpoint := receiver.endpoint()), b"\x00", content_type=None)
    assert "content-type" not in endpoint.one().headers
