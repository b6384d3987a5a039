"""What Fanpost says when its own broker refuses a connection or a message."""

import asyncio
import socket
import ssl
import struct
import subprocess

import pytest
from structlog.testing import capture_logs

from fanpost.local.ports import claim_port
from shared.broker.channel import BrokerUnavailable, open_channel
from shared.broker.consumer import Consumer
from shared.broker.messages import JobsMessage, OutgoingMessage
from shared.broker.publisher import Publisher
from shared.broker.virtual_host import VirtualHost
from shared.settings import SetupError, load_settings
from tests.harness.background import begin, run
from tests.harness.services import manage, with_channel
from tests.harness.waiting import until


async def refusal(url):
    with pytest.raises(BrokerUnavailable) as raised:
        async with open_channel(url, "test"):
            pass
    (line,) = str(raised.value).splitlines()
    assert "FANPOST_AMQP_URL" in line
    return line


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("amqp://fanpost:{password}@127.0.0.1:{port}/elsewhere", "The virtual host does not exist"),
        ("amqp://fanpost:x{password}@127.0.0.1:{port}/", "check the user and the password"),
        ("amqp://fanpost:{password}@127.0.0.1:{closed}/", "connection refused"),
        ("amqps://fanpost:{password}@127.0.0.1:{port}/", "TLS failed"),
        ("amqps://fanpost:{password}@127.0.0.1:{port}/?cafile=/no/such.pem", "Correct cafile"),
        ("amqp://fanpost:{password}@127.0.0.1:{port}/?cafile=/no/such.pem", "need amqps://"),
        ("amqp://fanpost:{password}@127.0.0.1:{port}/?capath=/no/such", "(capath) need amqps://"),
    ],
)
async def test_a_wrong_url_gets_one_line_with_its_cause(services, url, cause):
    node = services.rabbitmq
    line = await refusal(url.format(password=node.password, port=node.port, closed=claim_port()))
    assert cause in line
    assert node.password not in line


def test_a_plain_private_authority_is_trusted_only_if_the_url_names_it(tmp_path):
    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)

    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    openssl(f"{request} -subj /CN=authority -keyout ca.key -out ca.pem")
    broker = "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    openssl(f"{request} {broker} -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem")
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        url = f"amqps://127.0.0.1:{listener.getsockname()[1]}/"
        untrusted = begin(refusal(url))
        with pytest.raises(OSError):  # noqa: PT011 (an alert, or a reset that overtakes it)
            context.wrap_socket(listener.accept()[0], server_side=True)
        assert "the certificate was refused" in untrusted.result(20)
        trusted = begin(refusal(f"{url}?cafile={tmp_path}/ca.pem"))
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            assert connection.recv(4) == b"AMQP"
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing resets it.
        assert "may require a client certificate" in trusted.result(20)


@pytest.mark.parametrize("heartbeat", ["20s", "-1", "", "70000"])
def test_a_heartbeat_that_would_turn_heartbeats_off_unnoticed_is_refused(heartbeat):
    with pytest.raises(SetupError, match="FANPOST_AMQP_URL is invalid: its heartbeat"):
        load_settings(amqp_url=f"amqp://127.0.0.1/?heartbeat={heartbeat}")


@pytest.fixture
def host(services):
    (host := VirtualHost([url := services.new_virtual_host()])).identify("ours")
    yield host
    manage(services.rabbitmq, "DELETE", f"vhosts/{url.rpartition('/')[2]}")


def test_a_full_queue_is_logged_once_and_costs_only_a_channel_that_it_never_took_from(services, host):
    """To a new channel, a full queue looks like one whose leader is down, which only another channel gets past."""
    policy = {"pattern": "^notifications$", "definition": {"max-length": 1}}
    manage(services.rabbitmq, "PUT", f"policies/{host.urls[0].rpartition('/')[2]}/short", json=policy)
    publisher = Publisher(host, "test")
    running = begin(publisher.connection.run())
    try:
        channel = until(lambda: publisher.connection.opened.is_set() and publisher.channel)
        with capture_logs() as lines:
            for _ in range(3):
                until(lambda: not run(publisher.publish([OutgoingMessage("", "notifications", b"{}")])))
        assert [(line["event"], line["queue"]) for line in lines] == [("a queue refuses messages", "notifications")]
        assert publisher.channel is channel
        assert run(publisher.publish([OutgoingMessage("", "jobs", b"{}")]))

        run(channel.connection.close())
        new = until(lambda: publisher.channel is not channel and publisher.channel)
        assert not run(publisher.publish([OutgoingMessage("", "notifications", b"{}")]))
        until(lambda: publisher.channel not in (None, new))
    finally:
        running.cancel()


def test_a_strangers_message_in_our_queue_is_kept_whole_and_explained(host):
    consumer = Consumer(host, "test", ["jobs"], JobsMessage, lambda *_: asyncio.sleep(0), batch_size=1, pause_s=0)
    running, url = begin(consumer.run()), host.urls[0]
    try:
        until(consumer.connection.opened.is_set)
        with capture_logs() as lines:
            with_channel(url, lambda channel: channel.basic_publish(b'{"task":"mail"}', routing_key="jobs"))
            kept = until(lambda: with_channel(url, lambda channel: channel.basic_get("dead", no_ack=True)).body)
        assert kept == b'{"task":"mail"}'
        assert ["another application" in line["cause"] for line in lines if line["log_level"] == "error"] == [True]
    finally:
        running.cancel()
