"""The HTTP destination, against subscribers that bend or break the protocol."""

import asyncio
import random
import socket
import ssl
import struct
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from types import SimpleNamespace

import pytest
import trustme
from yarl import URL

from notifier.destinations.http import pools
from notifier.destinations.http.client import HttpDestination
from shared.concurrency.clock import Clock
from shared.delivery.bodies import OutgoingBody
from shared.model.echoes import EchoBlanker
from shared.model.subscriber import SubscriberSettings
from shared.settings import Settings
from shared.timing import Timing
from tests.harness.background import run
from tests.harness.clock import settle

CLEAN = b"HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok"
END = b"Content-Length: 0\r\n\r\n"


async def close(writer):
    writer.close()


async def reset(writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


async def flood(writer):
    for _ in range(1000):
        writer.write(b"X: " + b"a" * 20_000 + b"\r\n")
        await writer.drain()


# What follows the status line: bytes to write with it, and then something to do.
SLOPPY = {
    "a 9 kB header": [b"Content-Security-Policy: " + b"a" * 9000 + b"\r\n" + END],
    "a 2 MB header": [b"X: " + b"a" * 2_000_000 + b"\r\n" + END],
    "5,000 headers": [b"X: a\r\n" * 5000 + END],
    "bad characters": [b"X\x01(: \x00\x7f\r\n" + END],
    "no colon": [b"Warning in line 7\r\n" + END],
    "a space before the colon": [b"Content-Length : 0\r\n\r\n"],
    "a repeated length": [b"Content-Length: 0\r\n" + END],
    "conflicting lengths": [b"Content-Length: 5\r\n" + END],
    "a length that is no number": [b"Content-Length: none\r\n\r\n"],
    "a length beside chunks": [b"Transfer-Encoding: chunked\r\n" + END],
    "a broken chunk": [b"Transfer-Encoding: chunked\r\n\r\nnot a size\r\n"],
    "a body beyond its length": [END + b"surplus"],
    "a second answer": [END + b"HTTP/1.1 500 Oops\r\n" + END],
    "closed in the headers": [b"X: a", close],
    "reset in the headers": [b"X: a", reset],
    "headers that stall": [b"X: a"],
    "headers without end": [flood],
}


class Subscriber:
    """Answers each request with the steps that `post` was given."""

    def __init__(self, sender):
        self.sender, self.writers = sender, []

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(OSError, RuntimeError, asyncio.IncompleteReadError):
            while request := await reader.readuntil(b"<end>"):
                self.request = request
                writer.write(b"".join(step for step in self.steps if not callable(step)))
                for step in filter(callable, self.steps):
                    await step(writer)
        writer.close()

    async def post(self, *steps, body=b"", timeout_s=600, headers=None):
        """The default timeout is longer than the test's own, so an attempt that waits for it fails the test."""
        self.steps = steps
        target = SimpleNamespace(
            url=self.url,
            headers=headers or {},
            settings=SubscriberSettings.model_construct(timeout_seconds=timeout_s),
            keys_at=lambda _: [b"k"],
            echoes=EchoBlanker([]),
        )
        return await self.sender.send(target, OutgoingBody("job", {}, 0, 0, None, body + b"<end>"))


@pytest.fixture(params=["http", "https"])
def subscribing(request, monkeypatch, tmp_path):
    serving = None
    if request.param == "https":
        authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1", "moving.test").configure_cert(serving)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    @asynccontextmanager
    async def subscribing(**timings):
        async with (
            asyncio.timeout(30),
            HttpDestination(Settings(allow_networks="127.0.0.0/30"), Timing(**timings), Clock()) as sender,
        ):
            subscriber = Subscriber(sender)
            server = await asyncio.start_server(subscriber.serve, "127.0.0.1", 0, ssl=serving, limit=2**24)
            subscriber.url = URL(f"{request.param}://127.0.0.1:{server.sockets[0].getsockname()[1]}/")
            try:
                yield subscriber
            finally:
                server.close()

    return subscribing


@pytest.mark.parametrize("rest", SLOPPY.values(), ids=SLOPPY)
def test_the_status_line_decides_on_a_fresh_and_on_a_kept_connection(subscribing, rest):
    async def scenario():
        async with subscribing() as subscriber:
            fresh = await subscriber.post(b"HTTP/1.1 200 OK\r\n", *rest)
            assert (fresh.status_code, fresh.error) == (200, None)
            assert (await subscriber.post(CLEAN)).status_code == 202
            connections = len(subscriber.writers)
            kept = await subscriber.post(b"HTTP/1.1 503 Busy\r\nRetry-After: 30\r\n", *rest)
            assert (kept.status_code, kept.error, kept.retry_after_s) == (503, "HTTP 503 Service Unavailable", 30)
            assert len(subscriber.writers) == connections
            assert (await subscriber.post(CLEAN)).response == b"ok"

    run(scenario())


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok", 204),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 410 Gone\r\nContent-Length: x\r\n\r\n", 410),
        (b"HTTP/1.1 103 Hints\r\nLink: " + b"a" * 60_000 + b"\r\n\r\n" + CLEAN, 202),
        (b"HTTP/1.1 103 Hints\r\nHTTP/1.1 200 OK\r\n\r\nHTTP/1.1 500 Oops\r\n" + END, None),
        (b"HTTP/1.1 200 " + b"a" * 60_000 + b"\r\n" + END, 200),
        (b"\r\nhttp/1.1  200\n\n", 200),
        (b"\r\nHTTP/1.1 100 Continue\r\n\r\n" + CLEAN, 202),
        (b"HTTP/1.1 100 Continue\r\n\r\n", None),
        (b"HTTP/1.1 2000 OK\r\n" + END, None),
        (b"Sorry: HTTP/1.1 200 OK\r\n" + END, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_only_a_final_status_line_counts(subscribing, answer, status):
    async def scenario():
        async with subscribing() as subscriber:
            assert (await subscriber.post(answer, close)).status_code == status

    run(scenario())


def test_bytes_that_reach_an_idle_connection_are_not_the_next_answer(subscribing):
    async def scenario():
        async with subscribing() as subscriber:
            await subscriber.post(CLEAN)
            subscriber.writers[0].write(CLEAN)
            await settle()
            assert (await subscriber.post(b"HTTP/1.1 500 Oops\r\n" + END)).status_code == 500

    run(scenario())


@pytest.mark.parametrize(
    ("header", "connections"),
    [(b"Content-Length: 0", 1), (b"Content-Length: 9", 2), (b"Transfer-Encoding: chunked", 2)],
)
def test_a_connection_is_not_kept_while_the_body_of_a_204_may_still_come(subscribing, header, connections):
    async def scenario():
        async with subscribing() as subscriber:
            assert (await subscriber.post(b"HTTP/1.1 204 No Content\r\n%b\r\n\r\n" % header)).status_code == 204
            assert (await subscriber.post(CLEAN)).status_code == 202
            assert len(subscriber.writers) == connections

    run(scenario())


def test_a_large_upload_and_a_large_header_keep_the_connection_and_the_answers_body(subscribing):
    async def scenario():
        async with subscribing() as subscriber:
            answer = CLEAN.replace(b"\r\n", b"\r\nContent-Security-Policy: " + b"a" * 9000 + b"\r\n", 1)
            for _ in range(2):
                assert (await subscriber.post(answer, body=b"x" * 8_000_000)).response == b"ok"
            assert len(subscriber.writers) == 1

    run(scenario())


@pytest.mark.parametrize("steps", [[close], [reset], [], [b"HTTP/1.1 20"], [b"garbage"]], ids=range(5))
def test_a_request_without_an_answer_never_gets_an_earlier_status(subscribing, steps):
    async def scenario():
        async with subscribing() as subscriber:
            assert (await subscriber.post(b"HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n")).status_code == 200
            assert (await subscriber.post(CLEAN)).status_code == 202
            assert (await subscriber.post(*steps, timeout_s=0.1)).status_code is None
            assert (await subscriber.post(b"HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n")).status_code == 200
            with socket.socket() as closed:
                closed.bind(("127.0.0.1", 0))
                subscriber.url = subscriber.url.with_port(closed.getsockname()[1])
                assert (await subscriber.post()).status_code is None

    run(scenario())


def test_a_timeout_in_the_headers_keeps_the_status(subscribing):
    async def scenario():
        async with subscribing() as subscriber:
            await subscriber.post(CLEAN)
            assert (await subscriber.post(b"HTTP/1.1 200 OK\r\n", timeout_s=0.9)).status_code == 200

    run(scenario())


def test_it_makes_no_difference_where_the_packets_end(subscribing):
    chance = random.Random(1)
    interim = [b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 102\n\n", b"HTTP/1.1 103 x\r\nA: HTTP/1.1 200 \r\n\r\n"]

    async def in_pieces(writer):
        data = b"".join(chance.choices(interim, k=chance.randrange(4))) + CLEAN
        cuts = sorted(chance.sample(range(1, len(data)), chance.randrange(40)))
        for start, end in pairwise([0, *cuts, len(data)]):
            writer.write(data[start:end])
            for _ in range(3):
                await asyncio.sleep(0)  # The sender shares this event loop, and reads the piece in its next turns.

    async def scenario():
        async with subscribing() as subscriber:
            for _ in range(200):
                answer = await subscriber.post(in_pieces)
                assert (answer.status_code, answer.response) == (202, b"ok")
            assert len(subscriber.writers) == 1

    run(scenario())


def test_a_kept_connection_that_closes_without_an_answer_costs_one_more_request_on_a_new_one(subscribing):
    async def scenario():
        async with subscribing() as subscriber:
            requests = []

            async def close_unless_new(writer):
                requests.append(writer)
                writer.close() if writer in kept else writer.write(CLEAN)

            async def crash(writer):
                requests.append(writer)
                writer.close()

            await asyncio.gather(*(subscriber.post(CLEAN) for _ in range(10)))
            kept = list(subscriber.writers)
            assert ((await subscriber.post(close_unless_new)).status_code, len(requests)) == (202, 2)
            assert (await subscriber.post(crash)).error == "The connection was closed before an answer came"
            assert (len(requests), len(subscriber.writers)) == (4, 12)

    run(scenario())


def test_a_busy_subscriber_follows_its_host_name_to_an_address_that_the_guard_then_judges(subscribing, monkeypatch):
    address = "127.0.0.1"
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, 0, 0, "", (address, 0))])

    async def scenario():
        nonlocal address
        async with subscribing(address_ttl_s=0.1, connection_lifetime_s=1) as subscriber:
            subscriber.url = subscriber.url.with_host("moving.test")
            assert (await subscriber.post(CLEAN)).status_code == 202
            address = "127.0.0.9"
            while (result := await subscriber.post(CLEAN)).status_code:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            assert result.error.startswith("Blocked: 127.0.0.9 ")

    run(scenario())


def test_a_proxy_in_the_environment_is_not_used(subscribing, monkeypatch):
    async def scenario():
        async with subscribing() as subscriber:
            assert (await subscriber.post(CLEAN)).status_code == 202

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        run(scenario())


@pytest.mark.parametrize("subscribing", ["https"], indirect=True)
def test_a_certificate_for_another_host_is_named_as_the_cause(subscribing):
    async def scenario():
        async with subscribing() as subscriber:
            subscriber.url = subscriber.url.with_host("localhost")
            error = (await subscriber.post(CLEAN)).error
            assert error == "TLS failed: the certificate was refused (it is for another host name)"

    run(scenario())


def test_a_busy_host_keeps_its_connections_in_several_pools_which_are_closed_when_idle(subscribing, monkeypatch):
    async def scenario():
        async with subscribing() as subscriber:
            all_waiting = asyncio.Barrier(200)

            async def together(writer):
                await all_waiting.wait()
                writer.write(CLEAN)

            for _ in range(2):
                results = await asyncio.gather(*(subscriber.post(together) for _ in range(200)))
                assert ({result.status_code for result in results}, len(subscriber.writers)) == ({202}, 200)
            monkeypatch.setattr(pools, "KEEP_ALIVE_S", 0)
            monkeypatch.setattr(pools, "_FIRST_POOL_IDLE_S", 0)
            while not all(writer.is_closing() for writer in subscriber.writers):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    run(scenario())


def test_an_answer_that_begins_with_a_blank_line_keeps_its_status_delay_and_body(subscribing):
    async def in_two_packets(writer):
        await settle()
        writer.write(b"29 Slow\r\nRetry-After : 30\r\nContent-Length: 4\r\n\r\nslow")

    async def scenario():
        async with subscribing() as subscriber:
            result = await subscriber.post(b"\r\nHTTP/1.1 4", in_two_packets)
            assert (result.status_code, result.retry_after_s, result.response) == (429, 30, b"slow")

    run(scenario())


@pytest.mark.parametrize("size", [0, 1025, 2**18, 2**18 + 1, 2**20 + 1])
def test_no_request_asks_for_leave_to_send_its_body(subscribing, size):
    async def scenario():
        async with subscribing() as subscriber:
            assert (await subscriber.post(CLEAN, body=b"x" * size)).status_code == 202
            assert b"\r\nhost:" in subscriber.request.lower()
            assert b"\r\nexpect:" not in subscriber.request.lower()

    run(scenario())


def test_a_headers_value_stays_one_header(subscribing):
    async def scenario():
        async with subscribing() as subscriber:
            await subscriber.post(CLEAN, headers={"x-a": "a\r\nx-b: \0\ud800", "x-space": "\u00a0"})
            assert b"\r\nx-a: a  x-b:  ?\r\nx-space: \xc2\xa0\r\n" in subscriber.request

    run(scenario())


def test_a_blocked_address_is_not_blamed_if_an_allowed_one_refuses(subscribing, monkeypatch):
    found = [(socket.AF_INET, 0, 0, "", (address, 0)) for address in ("127.0.0.9", "127.0.0.2")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)

    async def scenario():
        async with subscribing() as subscriber:
            subscriber.url = subscriber.url.with_host("moving.test")
            assert (await subscriber.post(CLEAN)).error == "Could not connect: connection refused"

    run(scenario())
