"""The RabbitMQ destination alone, against brokers that refuse, hang or are blocked."""

import socket
import ssl
import struct
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme

from fanpost.local.ports import claim_port
from fanpost.local.rabbitmq import RabbitMQ
from notifier.destinations.amqp import tls as amqp_tls
from notifier.destinations.amqp.client import AmqpDestination
from notifier.destinations.amqp.connections import IDLE_S
from shared.model.credentials import Tls
from shared.settings import Settings
from shared.timing import Timing
from tests.chaos.proxy import Proxy
from tests.destinations.brokers import VirtualHost
from tests.destinations.targets import body_of, target_of
from tests.harness.background import begin, run
from tests.harness.services import manage
from tests.harness.waiting import until

AUTHORITY = trustme.CA()
LARGEST_BYTES = 300_000
OTHER_CONFIG = """
listeners.ssl.1 = 127.0.0.1:{port}
ssl_options.cacertfile = {directory}/ca.pem
ssl_options.certfile = {directory}/server.pem
ssl_options.keyfile = {directory}/server.pem
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
ssl_cert_login_from = common_name
max_message_size = {largest}
cluster_name = {cluster_name}
"""


def tls_settings(issuer=AUTHORITY):
    client = issuer.issue_cert("client.example", common_name=RabbitMQ.user)
    pems = {"certificate": client.cert_chain_pems[0], "key": client.private_key_pem, "ca": AUTHORITY.cert_pem}
    return {name: pem.bytes().decode() for name, pem in pems.items()}


@pytest.fixture(scope="module")
def other(services, tmp_path_factory):
    """A second broker, which has the first one's cluster name and also listens with mutual TLS."""
    directory, port = tmp_path_factory.mktemp("other"), claim_port()
    AUTHORITY.cert_pem.write_to_path(directory / "ca.pem")
    AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    name = manage(services.rabbitmq, "GET", "cluster-name")["name"]
    config = OTHER_CONFIG.format(port=port, directory=directory, largest=LARGEST_BYTES, cluster_name=name)
    rabbitmq = RabbitMQ(directory / "rabbitmq", config)
    try:
        rabbitmq.start()
        host = VirtualHost(rabbitmq, rabbitmq.url)
        host.tls_url = f"amqps://{rabbitmq.user}:{rabbitmq.password}@localhost:{port}"
        yield host
    finally:
        rabbitmq.kill()


class Sender:
    def __init__(self, clock, **settings):
        self.destination = AmqpDestination(Settings(**{"allow_networks": "127.0.0.0/8"} | settings), Timing(), clock)

    def begin(self, target, body=None):
        return begin(self.destination.send(target, body or body_of()))

    def send(self, target, body=None):
        return self.begin(target, body).result(30)

    def error(self, **subscriber):
        """Returns the cause of an attempt that counts towards an outage, or None after a success."""
        result = self.send(target_of(**subscriber))
        assert result.kind == ("unavailable" if result.error else "delivered")
        return result.error

    def close(self):
        run(self.destination.__aexit__(), 30)


@pytest.fixture
def new_sender(clock):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(Sender(clock, **settings)))


@pytest.fixture
def sender(new_sender):
    return new_sender()


@pytest.fixture
def network(theirs):
    with closing(Proxy(theirs.url)) as proxy:
        yield proxy


def connections_through(network):
    return len(network.ends) / 2


@pytest.mark.parametrize("data", [b"", bytes(range(256)) * 4000], ids=["empty", "several frames"])
def test_a_body_arrives_unaltered(sender, theirs, data):
    subscriber, content_type = theirs.subscriber(), "application/octet-stream; note=" + "é" * 200
    assert sender.send(target_of(**subscriber), body_of(data, {"content-type": content_type})).kind == "delivered"
    (message,) = theirs.take(subscriber["routingKey"])
    assert (message.body, message.header.properties.headers["content-type"]) == (data, content_type)


@pytest.mark.parametrize("path", ["", "/", "/%2F", "/%2f", "//"])
def test_each_spelling_of_the_default_virtual_host_reaches_it(sender, services, path):
    default = VirtualHost(services.rabbitmq, services.rabbitmq.url)
    assert sender.error(**default.subscriber(url=default.url.removesuffix("/") + path)) is None


def test_a_password_with_special_characters_logs_in(sender, theirs):
    password = "p@ss:/?#%41 é+"
    url = theirs.url_of_new_user(password, write=".*").replace(password, quote(password, safe="@:+"))
    assert sender.error(**theirs.subscriber(url=url)) is None


def test_a_url_without_a_login_is_the_guests(sender, other):
    subscriber = other.subscriber(url=f"amqp://localhost:{other.rabbitmq.port}")
    assert "refused the login" in sender.error(**subscriber)
    manage(other.rabbitmq, "PUT", "users/guest", json={"password": "guest", "tags": ""})
    manage(other.rabbitmq, "PUT", "permissions/%2F/guest", json={"configure": "", "read": "", "write": ".*"})
    assert sender.error(**subscriber) is None


def test_each_refusal_has_its_own_cause(sender, theirs):
    rabbitmq, full = theirs.rabbitmq, theirs.queue(**{"x-max-length": 0, "x-overflow": "reject-publish"})
    changes = {
        "Could not connect: connection refused": {"url": f"amqp://a:b@127.0.0.1:{claim_port()}"},
        "The broker refused the login": {"url": theirs.url.replace(rabbitmq.password, rabbitmq.password + "x")},
        "The virtual host does not exist": {"url": rabbitmq.url + "absent"},
        "No permission: the user has no access to the virtual host": {"url": theirs.url_of_new_user()},
        "No permission: the user may not publish": {"url": theirs.url_of_new_user(write="^other$")},
        "The exchange does not exist": {"exchange": "absent"},
        "Unroutable": {"exchange": "amq.direct"},
        "The broker refused the message (nack)": {"routingKey": full},
        "TLS failed: the handshake did not succeed": {"url": theirs.url.replace("amqp:", "amqps:")},
    }
    subscriber = theirs.subscriber()
    for cause, change in changes.items():
        error = sender.error(**subscriber | change)
        assert error.startswith(cause)
        assert rabbitmq.password not in error
    assert theirs.count(subscriber["routingKey"]) == 0


def test_a_name_that_is_not_found_is_a_failed_lookup(sender, monkeypatch):
    def not_found(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "not known")

    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    assert sender.error(url="amqp://a:b@broker.invalid", routingKey="orders").startswith("DNS lookup failed")


def test_the_guard_judges_the_address_that_a_name_has(new_sender, theirs, network):
    subscriber = theirs.subscriber(url=network.url.replace("127.0.0.1", "localhost"))
    assert "is not a public address" in new_sender(allow_networks="").error(**subscriber)
    assert not network.ends
    assert new_sender().error(**subscriber) is None


def test_waiting_deliveries_share_one_connection_which_is_closed_when_idle(sender, theirs, network, clock):
    target = target_of(**theirs.subscriber(url=network.url))
    attempts = [sender.begin(target) for _ in range(100)]
    assert {each.result(30).kind for each in attempts} == {"delivered"}
    assert connections_through(network) == 1
    run(clock.advance(IDLE_S))
    until(lambda: not network.ends)
    assert sender.send(target).kind == "delivered"


def test_a_nack_replaces_only_a_connection_that_has_never_published(sender, theirs, network):
    """To a new channel, a full queue looks like one whose leader is down, which only another channel gets past."""
    full, short = (theirs.queue(**{"x-max-length": length, "x-overflow": "reject-publish"}) for length in (0, 1))
    assert "nack" in sender.send(target_of(**theirs.subscriber(url=network.url) | {"routingKey": full})).error
    until(lambda: not network.ends)

    target = target_of(**theirs.subscriber(url=network.url) | {"routingKey": short})
    assert sender.send(target).kind == "delivered"
    ends = set(network.ends)
    assert ["nack" in sender.send(target).error for _ in range(2)] == [True, True]
    assert network.ends == ends


def test_changed_settings_replace_the_connection(sender, theirs, network):
    first, second = target_of(**theirs.subscriber(url=network.url)), theirs.subscriber()
    assert sender.send(first).kind == sender.send(target_of(first.id, **second)).kind == "delivered"
    assert theirs.count(first.settings.routing_key) == theirs.count(second["routingKey"]) == 1
    until(lambda: not network.ends)


def test_publishes_of_one_job_at_the_same_time_never_turn_a_return_into_a_success(sender, theirs):
    target, body = target_of(url=theirs.url, routingKey="nowhere"), body_of()
    attempts = [sender.begin(target, body) for _ in range(20)]
    assert {each.result(30).error.partition(":")[0] for each in attempts} == {"Unroutable"}


def test_a_silent_connection_times_out_and_is_replaced(sender, theirs, network):
    subscriber = theirs.subscriber(url=network.url)
    target, body = target_of(**subscriber), body_of()
    assert sender.send(target).kind == "delivered"
    network.silence()
    brief = target_of(target.id, **subscriber, timeoutSeconds=0.2)
    publishing, connecting = sender.send(brief, body), sender.send(brief, body)
    assert publishing.error == connecting.error == "Timed out: no answer within 0.2 s"
    network.heal()
    assert sender.send(target, body).kind == "delivered"


def test_a_connection_that_is_lost_before_the_confirm_fails_the_attempt(sender, theirs, network):
    target = target_of(**theirs.subscriber(url=network.url))
    assert sender.send(target).kind == "delivered"
    network.silence()
    attempt = sender.begin(target)
    until(lambda: network.swallowed_bytes)
    assert network.reset()
    assert attempt.result(30).error == "The connection was closed before the broker confirmed the message"
    network.heal()
    assert sender.send(target).kind == "delivered"


def test_an_alarm_is_named_and_no_messages_pile_up_behind_it(sender, other):
    subscriber = other.subscriber()
    target = target_of(**subscriber)
    brief = target_of(target.id, **subscriber, timeoutSeconds=0.5)
    assert sender.send(target).kind == "delivered"
    other.rabbitmq.ctl("set_vm_memory_high_watermark", "0")
    try:
        until(lambda: "blocked by an alarm" in (sender.send(brief).error or ""))
        assert all("blocked by an alarm" in sender.send(target, body_of(b"later")).error for _ in range(20))
    finally:
        other.rabbitmq.ctl("set_vm_memory_high_watermark", "0.4")
    until(lambda: sender.send(target).kind == "delivered")
    assert b"later" not in [message.body for message in other.take(subscriber["routingKey"])]


def test_a_message_that_is_too_large_fails_alone(sender, other):
    target = target_of(**other.subscriber())
    bodies = [body_of(), body_of(b"x" * (LARGEST_BYTES + 1)), body_of(), body_of()]
    results = [each.result(30) for each in [sender.begin(target, body) for body in bodies]]
    assert [each.kind for each in results] == ["delivered", "rejected", "delivered", "delivered"]
    assert results[1].error == f"The message is larger than the broker's limit of {LARGEST_BYTES} bytes"


def test_a_queue_named_jobs_works_in_another_broker_with_the_same_names(new_sender, services, other):
    names = [manage(each, "GET", "cluster-name") for each in (services.rabbitmq, other.rabbitmq)]
    assert names[0] == names[1]
    assert new_sender(amqp_url=services.rabbitmq.url).error(url=other.url, routingKey=other.queue("jobs")) is None
    assert other.count("jobs") == 1


def test_a_user_who_may_only_write_is_kept_from_fanposts_queues_too(new_sender, theirs):
    url = theirs.url_of_new_user(write=r"^amq\.default$")
    assert "Fanpost's own queues" in new_sender(amqp_url=theirs.url).error(url=url, routingKey=theirs.queue("pulls.1"))
    assert theirs.count("pulls.1") == 0


def test_one_of_fanposts_names_is_not_published_to_while_its_own_broker_is_unreachable(new_sender, other):
    sender = new_sender(amqp_url=f"amqp://a:b@127.0.0.1:{claim_port()}/")
    assert "its own broker did not answer" in sender.error(url=other.url, routingKey=other.queue("dead"))
    assert sender.error(**other.subscriber()) is None


def test_mutual_tls_checks_both_sides(sender, other):
    subscriber, tls = other.subscriber(url=other.tls_url), tls_settings()
    assert sender.error(**subscriber, tls=tls) is None
    by_address = subscriber | {"url": other.tls_url.replace("localhost", "127.0.0.1")}
    assert "(it is for another host name)" in sender.error(**by_address, tls=tls)
    assert "TLS failed: the certificate was refused" in sender.error(**subscriber, tls=tls | {"ca": None})
    assert "TLS failed" in sender.error(**subscriber, tls={"ca": tls["ca"]})
    assert "TLS failed" in sender.error(**subscriber, tls=tls_settings(trustme.CA()))
    assert other.count(subscriber["routingKey"]) == 1


def test_a_reset_that_overtakes_the_alert_still_points_to_the_client_certificate(sender):
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        url = f"amqps://127.0.0.1:{listener.getsockname()[1]}"
        sending = sender.begin(target_of(url=url, routingKey="orders", tls=tls_settings()))
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            assert connection.recv(4) == b"AMQP"
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert "TLS failed: the server reset the connection; it may require a client" in sending.result(30).error


def test_a_tls_port_in_an_amqp_url_is_named_as_a_possible_cause(sender, other):
    assert "amqp:// or amqps://" in sender.error(**other.subscriber(url=other.tls_url.replace("amqps:", "amqp:")))


def test_a_client_certificate_can_be_the_login(sender, other):
    subscriber = other.subscriber(url="amqps://" + other.tls_url.rpartition("@")[2], tls=tls_settings())
    assert "does not offer this login" in sender.error(**subscriber)
    other.rabbitmq.ctl("eval", 'rabbit_registry:register(auth_mechanism, <<"EXTERNAL">>, rabbit_auth_mechanism_ssl).')
    assert sender.error(**subscriber) is None


def test_a_private_key_is_on_disk_only_encrypted_and_for_a_moment(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen = []
    monkeypatch.setattr(
        amqp_tls.ssl.SSLContext, "load_cert_chain", lambda _, path, password: seen.append(Path(path).read_text())
    )
    amqp_tls.tls_context(Tls(**tls_settings()))
    assert [line for line in seen[0].splitlines() if line.startswith("-----BEGIN")] == [
        "-----BEGIN ENCRYPTED PRIVATE KEY-----",
        "-----BEGIN CERTIFICATE-----",
    ]
    assert list(tmp_path.iterdir()) == []
