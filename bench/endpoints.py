"""A sender and a subscriber cheap enough to share two cores with the system that they measure."""

import asyncio
import re
import time
from urllib.parse import urlsplit

import httptools

SEQUENCE = re.compile(rb'"_seq":\s*(\d+)')
STALL_TIMEOUT_S = 15
"""After this long without a new delivery, the remaining ones count as missing."""
OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
FAILED = b"HTTP/1.1 500 Internal Server Error\r\ncontent-length: 0\r\n\r\n"
REFUSED = b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n"
DELAYS_S = {b"slow": 0.1, b"slower": 1, b"slowest": 5}


class MockSubscriber:
    """Records when each (path, sequence number) arrives. The path's first segment says how it answers.

    /fast at once, /slow after 100 ms, /slower after 1 s, /slowest after 5 s, and /hang never. /flaky refuses each
    webhook once, and /picky fails on each whose number is in `poison`.
    """

    def __init__(self, tls=None):
        self.arrived, self.refused, self.duplicates, self.poison = {}, set(), 0, set()
        self.connections, self.open, self.most_open, self._tls = set(), 0, 0, tls

    async def __aenter__(self):
        listen = asyncio.get_running_loop().create_server
        self._server = await listen(lambda: _SubscriberProtocol(self), "127.0.0.1", 0, backlog=4096, ssl=self._tls)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for transport in list(self.connections):
            transport.abort()

    def urls(self, count, manner="fast"):
        return [f"{self.url}/{manner}/{number}" for number in range(count)]

    async def drained(self, expected):
        count, since = -1, 0.0
        while len(self.arrived) < expected:
            if len(self.arrived) != count:
                count, since = len(self.arrived), time.perf_counter()
            elif time.perf_counter() - since > STALL_TIMEOUT_S:
                return
            await asyncio.sleep(0.01)


class _SubscriberProtocol(asyncio.Protocol):
    def __init__(self, subscriber):
        self.subscriber, self.parser = subscriber, httptools.HttpRequestParser(self)
        self.path = self.start = b""

    def connection_made(self, transport):
        self.transport = transport
        self.subscriber.connections.add(transport)

    def connection_lost(self, _):
        self.subscriber.connections.discard(self.transport)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.path += url

    def on_body(self, body):
        if len(self.start) < 100:
            self.start += body[:100]

    def on_message_complete(self):
        subscriber, manner = self.subscriber, self.path.split(b"/")[1]
        key = (self.path, int(SEQUENCE.search(self.start)[1]))
        self.path = self.start = b""
        if manner == b"flaky" and key not in subscriber.refused:
            subscriber.refused.add(key)
            self.transport.write(REFUSED)
        elif manner == b"picky" and key[1] in subscriber.poison:
            self.transport.write(FAILED)
        elif manner != b"hang":
            subscriber.open += 1
            subscriber.most_open = max(subscriber.most_open, subscriber.open)
            if manner in DELAYS_S:
                asyncio.get_running_loop().call_later(DELAYS_S[manner], self._answer, key)
            else:
                self._answer(key)

    def _answer(self, key):
        self.subscriber.open -= 1
        if key in self.subscriber.arrived:
            self.subscriber.duplicates += 1
        else:
            self.subscriber.arrived[key] = time.perf_counter()
        if not self.transport.is_closing():
            self.transport.write(OK)


class Sender:
    """Posts numbered webhooks to the URLs in turn, and remembers when each left and which were accepted."""

    def __init__(self, urls, body_for, *, headers_for=None, keep_alive=True, timeout_s=10):
        self.urls = [urlsplit(url) for url in urls]
        self.body_for, self.headers_for, self.keep_alive, self.timeout_s = (
            body_for,
            headers_for,
            keep_alive,
            timeout_s,
        )
        self.sent, self.accepted = {}, {}

    async def send(self, numbers, connections, rate=None):
        """Sends at the given rate, or else as fast as answers come.

        With a rate, latency counts from the planned time.
        """
        start = time.perf_counter()
        plan = ((number, start + index / rate if rate else 0.0) for index, number in enumerate(numbers))
        await asyncio.gather(*(self._connection(plan) for _ in range(connections)))

    async def _connection(self, plan):
        connection = None
        for number, due in plan:
            if (wait := due - time.perf_counter()) > 0:
                await asyncio.sleep(wait)
            url, body = self.urls[number % len(self.urls)], self.body_for(number)
            head = f"POST {url.path} HTTP/1.1\r\nhost: {url.netloc}\r\ncontent-type: application/json\r\n"
            head += f"{self.headers_for(number, body) if self.headers_for else ''}content-length: {len(body)}\r\n\r\n"
            self.sent[number] = due if due and wait < 0 else time.perf_counter()
            try:
                if connection is None or connection.transport.is_closing():
                    _, connection = await asyncio.get_running_loop().create_connection(
                        _SenderProtocol, url.hostname, url.port
                    )
                async with asyncio.timeout(self.timeout_s):
                    status, answer = await connection.request(head.encode(), body)
            except OSError:  # Includes the timeout.
                status = 0
            if status == 202:
                self.accepted[number] = answer
            if connection and not (status and self.keep_alive):
                connection.transport.abort()
        if connection:
            connection.transport.close()


class _SenderProtocol(asyncio.Protocol):
    answer = None

    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpResponseParser(self)

    def request(self, head, body):
        self.body, self.answer = b"", asyncio.get_running_loop().create_future()
        self.transport.writelines([head, body])
        return self.answer

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        if not self.answer.done():
            self.answer.set_result((self.parser.get_status_code(), self.body))

    def connection_lost(self, _):
        if self.answer and not self.answer.done():
            self.answer.set_exception(ConnectionResetError())
