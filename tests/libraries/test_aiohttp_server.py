"""Requests that aiohttp's parser refuses. These tests fail if aiohttp stops calling what ingest/server.py overrides."""

import json
from http.client import HTTPResponse

import pytest

from tests.receiving.test_presets import rejections
from tests.receiving.wire import answer_to, begin_request, path_of

TWICE = b"Content-Type: application/json\r\nContent-Type: application/json"


@pytest.mark.parametrize(
    ("query", "header", "cause"),
    [
        (b"", TWICE, "The Content-Type header was sent more than once."),
        (b"", b"User-Agent: shop/1", "The User-Agent header was sent more than once."),
        (b"", b"Host: other", "The Host header was sent more than once."),
        (b"", b"Content-Length: 3", "The Content-Length header was sent more than once."),
        (b"", b"Transfer-Encoding: chunked", "contradict each other"),
        (b"", b"X-Key : hunter2", "stray space"),
        (b"", b"X-Key: hunter2\r\n folded", "stray space"),
        (b"", b"Content-Type: \x00\xff", "control character"),
        (b"?key=hunter2 a", b"X: a", "stray space"),
        (b"?key=hunter2" + b"a" * 9000, b"X: a", "longer than 8190"),
        (b"", b"X-Key: hunter2" + b"a" * 2**15, "longer than 32768"),
        (b"", b"\r\n".join([b"X: a"] * 130), "more than 128 headers"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_request_gets_its_cause_and_is_listed(gateway, query, header, cause):
    pipeline = gateway.pipeline()
    status, answer = answer_to(begin_request(gateway, path_of(pipeline) + query, b"User-Agent: shop/1", header))
    assert (status, answer["error"]["code"]) == (400, "malformed_request")
    assert cause in answer["error"]["message"]
    (listed,) = rejections(gateway, pipeline)
    assert (listed["message"], listed["remoteAddress"]) == (answer["error"]["message"], "127.0.0.1")
    assert listed["userAgent"] == ("shop/1" if len(query) < 9000 else None)
    for secret in (pipeline["sourceToken"], "hunter2"):
        assert secret not in f"{answer} {listed} {gateway.logs()}"


@pytest.mark.parametrize("to_a_source", [True, False])
def test_on_a_kept_connection_it_is_listed_for_its_own_url_and_ends_the_connection(gateway, to_a_source):
    first, second = gateway.pipeline(), gateway.pipeline()
    hidden = b"POST %b HTTP/1.1\r\nHost: h\r\nContent-Length: 0\r\n\r\n" % path_of(second)
    target = path_of(second) if to_a_source else b"/pipelines"
    with begin_request(gateway, path_of(first), body=b"{}") as connection:
        with HTTPResponse(connection) as response:
            response.begin()
            assert json.loads(response.read())["success"]
        connection.sendall(b"POST %b HTTP/1.1\r\nHost: h\r\n%b\r\n\r\n%b" % (target, TWICE, hidden))
        rest = connection.makefile("rb").read()
    assert json.loads(rest.partition(b"\r\n\r\n")[2])["error"]["code"] == "malformed_request"
    assert [len(rejections(gateway, each)) for each in (first, second)] == [0, to_a_source]
    assert gateway.count(f"jobs where pipeline_id = '{second['id']}'") == 0


def test_a_malformed_request_with_an_unknown_token_does_not_disturb_the_list(gateway):
    pipeline = gateway.pipeline(source={"provider": "github", "secret": "s"})
    for target in (b"/webhooks/unknown", path_of(pipeline)):
        assert answer_to(begin_request(gateway, target, TWICE))[0] == 400
    gateway.post(pipeline)
    assert [each["code"] for each in rejections(gateway, pipeline)] == ["signature_missing", "malformed_request"]
