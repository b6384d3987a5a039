"""An HTTP destination in this process, and the servers that it talks to."""

import asyncio
import socket
import ssl
import subprocess
from base64 import b64decode
from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl, unquote_plus

import trustme
from aiohttp import web

from fanpost.local.ports import claim_port
from ingest.api.changes.pipeline import blank_pipeline
from notifier.destinations.http.client import HttpDestination
from shared.concurrency.clock import Clock
from shared.delivery.bodies import OutgoingBody
from shared.delivery.targets import Target
from shared.ids import new_id
from shared.model.subscriber import SubscriberSettings
from shared.settings import Settings
from shared.signatures import new_secret
from shared.store.configuration.subscribers import StoredSubscriber
from shared.timing import Timing
from tests.harness.background import run
from tests.harness.receiver import Receiver
from tests.harness.waiting import until

CLIENT_ID, CLIENT_SECRET = "fan:post", "s3cr+t/=%41 é"


def target(url, **settings):
    subscriber = StoredSubscriber(new_id(), new_id(), SubscriberSettings(url=url, **settings), new_secret())
    return Target.of(subscriber, blank_pipeline())


class Notifier:
    def __init__(self, clock=None, **settings):
        settings = Settings(**{"allow_networks": "127.0.0.0/8,::1"} | settings)
        self._destination = HttpDestination(settings, Timing(), clock or Clock())

    def __enter__(self):
        run(self._destination.__aenter__())
        return self

    def __exit__(self, *_):
        run(self._destination.__aexit__())

    def send(self, to):
        return self.send_at_once([to])[0]

    def send_at_once(self, targets):
        body = OutgoingBody("job", {"content-type": "application/json"}, 2, 0, None, b"{}")

        async def send():
            return await asyncio.gather(*(self._destination.send(each, body) for each in targets))

        return run(send(), 30)


class Peers:
    """Starts things, and stops them when the test ends. `system` is the only authority in the system's store."""

    def __init__(self, stack, directory):
        self._stack, self.directory, self.system = stack, directory, trustme.CA()
        self.system.cert_pem.write_to_path(directory / "system.pem")

    def notifier(self, clock=None, **settings):
        return self._stack.enter_context(Notifier(clock, **settings))

    def receiver(self, context=None):
        self._stack.callback((receiver := Receiver(context)).close)
        return receiver

    def tinyproxy(self, *lines):
        return self._stack.enter_context(_tinyproxy(self.directory, lines))

    def tls_in_front_of(self, port, authority):
        """Returns a port that ends TLS and passes the bytes on, since tinyproxy speaks no TLS itself."""

        async def copy(reader, writer):
            with suppress(OSError, RuntimeError):
                while data := await reader.read(2**16):
                    writer.write(data)
            writer.close()

        async def serve(reader, writer):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

        server = run(asyncio.start_server(serve, "127.0.0.1", 0, ssl=serving(authority)))
        self._stack.callback(server.get_loop().call_soon_threadsafe, server.close)
        return server.sockets[0].getsockname()[1]


class Tinyproxy:
    def __init__(self, directory):
        self.port = claim_port()
        self.url, self.log_path = f"http://127.0.0.1:{self.port}", directory / f"tinyproxy-{self.port}.log"

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def requests(self):
        """Returns the method and the target of each request."""
        lines = self.log_path.read_text().splitlines()
        return [tuple(line.split()[-3:-1]) for line in lines if "Request (file descriptor" in line]


@contextmanager
def _tinyproxy(directory, lines):
    proxy = Tinyproxy(directory)
    settings = [f"Port {proxy.port}", "Listen 127.0.0.1", "Timeout 30", f'LogFile "{proxy.log_path}"', *lines]
    (path := proxy.log_path.with_suffix(".conf")).write_text("\n".join([*settings, ""]))
    with subprocess.Popen(["tinyproxy", "-d", "-c", path]) as process:
        try:
            until(proxy.is_listening)
            yield proxy
        finally:
            process.kill()


def serving(authority, clients=None):
    """Returns a server's context. With `clients`, it requires a certificate from that authority."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    if clients:
        clients.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def ca_of(authority):
    return authority.cert_pem.bytes().decode()


def client_pair(authority, **options):
    issued = authority.issue_cert("client.test", **options)
    chain = "".join(each.bytes().decode() for each in issued.cert_chain_pems)
    return {"certificate": chain, "key": issued.private_key_pem.bytes().decode()}


class TokenServer:
    """`takes` is "basic", "unescaped basic" or "body". `fields` are added to each answer that holds a token."""

    def __init__(self, receiver, takes="basic", padding="", **fields):
        self._takes, self._padding, self._fields = takes, padding, fields
        self.issued, self.endpoint = [], receiver.endpoint(self.answer)
        self.auth = {
            "type": "oauth2",
            "tokenUrl": self.endpoint.url,
            "clientId": CLIENT_ID,
            "clientSecret": CLIENT_SECRET,
        }

    async def answer(self, request):
        form = dict(parse_qsl(request.body.decode()))
        basic = b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
        is_known = {
            "basic": [unquote_plus(each) for each in basic.split(":")] == [CLIENT_ID, CLIENT_SECRET],
            "unescaped basic": basic == f"{CLIENT_ID}:{CLIENT_SECRET}",
            "body": (form.get("client_id"), form.get("client_secret")) == (CLIENT_ID, CLIENT_SECRET),
        }[self._takes]
        if not is_known or form["grant_type"] != "client_credentials":
            return web.json_response({"error": "invalid_client", "error_description": f"{basic} {form}"}, status=401)
        self.issued.append(token := f"access-{new_id()}{self._padding}")
        return web.json_response({"access_token": token, "token_type": "bearer", **self._fields})

    async def check(self, request):
        """A subscriber's answer. It takes only the newest token."""
        return 200 if request.headers.get("authorization") == f"Bearer {self.issued[-1]}" else 401
