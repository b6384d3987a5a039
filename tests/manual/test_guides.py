"""Follows the tutorial and the guides, and checks what the subscribers got."""

import os
import re
import shlex
import sys
from contextlib import closing

import pytest
import trustme
from stripe import WebhookSignature

from fanpost.local.binaries import postgres_bin, rabbitmq_bin
from fanpost.local.ports import claim_port
from tests.destinations.brokers import VirtualHost
from tests.destinations.http_peers import CLIENT_ID, CLIENT_SECRET, TokenServer, ca_of, client_pair, serving
from tests.harness.gateway import Gateway
from tests.harness.receiver import Receiver
from tests.manual.pages import ROOT, Reader

MASKED = "***MASKED***"


@pytest.fixture
def reader(tmp_path):
    with closing(Reader(tmp_path, {})) as reader:
        yield reader
    print(reader.transcript)


@pytest.fixture
def own_gateway(new_gateway, reader):
    """A guide's pipelines have names that other tests use too."""
    gateway = new_gateway()
    reader.environment |= {"FANPOST_URL": gateway.url, "FANPOST_API_KEY": gateway.key}
    return gateway


@pytest.fixture
def follow(own_gateway, reader, receiver):
    """Returns the endpoint that stood in for each of the page's other hosts, by the first part of its name."""

    def follow(name, before=None):
        text = (ROOT / (page := f"docs/how-to/{name}.md")).read_text()
        hosts = {
            host: receiver.endpoint()
            for host in set(re.findall(r"https://(\w+)\.example\.com", text))
            if f"https://{host}.example.com" not in " ".join(reader.stand_ins)
        }
        reader.stand_ins |= {f"https://{host}.example.com": endpoint.url for host, endpoint in hosts.items()}
        if "127.0.0.1:3000" in text:
            reader.stand_ins["http://127.0.0.1:3000"] = own_gateway.url
        reader.follow(page, before)
        assert own_gateway.errors() == []
        return hosts

    return follow


def bodies(endpoint):
    return [request.json for request in endpoint.requests]


def settings_of(gateway):
    return {
        "FANPOST_DATABASE_URL": gateway.database_url,
        "FANPOST_AMQP_URL": gateway.amqp_url,
        "FANPOST_ALLOW_NETWORKS": "127.0.0.0/8",
    }


def test_receiving_from_a_provider(follow, own_gateway):
    hosts = follow("receive-from-a-provider")
    assert bodies(hosts["billing"]) == [{"id": "evt_1", "type": "invoice.paid"}]
    assert [each.json for each in hosts["app"].wait(2)] == [{"parcel": 7}, {"message_id": "7", "status": "delivered"}]
    assert own_gateway.count("jobs") == 3


def test_masking_and_reshaping(follow):
    assert follow("mask-and-reshape")["billing"].one().json["customer"] == {"email": MASKED, "country": "DE"}


def test_routing_to_subscribers(follow):
    hosts = follow("route-to-subscribers")
    assert [each.get("email") for each in bodies(hosts["billing"])] == ["buyer@example.com", None]
    assert bodies(hosts["analytics"])[0]["email"] == MASKED
    assert bodies(hosts["chat"]) == [{"text": "Paid: 19.90"}, {"text": "Paid: 5"}]
    assert bodies(hosts["fraud"]) == []


def test_verifying_signatures(follow, reader):
    reader.stand_ins["8000"] = str(claim_port())
    request = follow("verify-signatures")["billing"].one()
    header = request.headers["stripe-signature"]
    assert WebhookSignature.verify_header(request.body.decode(), header, "whsec_of_the_handler")


def test_authenticating_to_a_subscriber(follow, reader, receiver):
    authority, tokens = trustme.CA(), TokenServer(receiver)
    pair = client_pair(authority)
    files = {"client.secret": CLIENT_SECRET, "authority.pem": ca_of(authority)}
    for name, text in (files | {"client.pem": pair["certificate"], "client.key": pair["key"]}).items():
        (reader.directory / name).write_text(text)
    with closing(Receiver(serving(authority, authority))) as secure:
        reader.stand_ins |= {
            "https://login.example.com": tokens.endpoint.url,
            "https://bank.example.com": (bank := secure.endpoint()).url,
            "--oauth2-client-id fanpost": f"--oauth2-client-id '{CLIENT_ID}'",
        }
        hosts = follow("authenticate-to-a-subscriber")
    assert (hosts["search"].one().method, hosts["search"].one().headers["x-api-key"]) == ("PUT", "example-key")
    assert hosts["crm"].one().headers["authorization"] == f"Bearer {tokens.issued[0]}"
    assert bank.one().client_certificate


def test_delivering_to_rabbitmq(follow, reader, services):
    theirs = VirtualHost(services.rabbitmq, services.new_virtual_host())
    queues = theirs.queue("orders"), theirs.queue("orders.paid", "webhooks")
    reader.stand_ins["amqp://fanpost:PASSWORD@rabbit.example.com/shop"] = theirs.url
    follow("deliver-to-rabbitmq")
    assert [message.body for queue in queues for message in theirs.take(queue)] == [b'{"id": 17}', b'{"id": 18}']


def test_pulling_deliveries(follow, reader, receiver):
    reader.stand_ins["http://127.0.0.1:8000"] = (laptop := receiver.endpoint()).url
    follow("pull-deliveries")
    assert bodies(laptop) == [{"id": 17}]


def test_finding_and_replaying(follow):
    hosts = follow("find-and-replay")
    assert [each.json.get("currency") for each in hosts["billing"].wait(3)] == [None, None, "EUR"]
    assert hosts["search"].one().json["order"] == "ORD-4711"


def test_sharing_with_a_team(follow, own_gateway):
    follow("share-with-a-team")
    assert [each["paused"] for each in own_gateway.call("GET", "/subscribers")] == [True]


def test_erasing_data(follow, own_gateway):
    follow("erase-data")
    assert (own_gateway.count("jobs"), own_gateway.count("jobs where bodies_dropped_at is not null")) == (1, 1)


def test_keeping_pipelines_in_git(follow, reader):
    follow("keep-pipelines-in-git")
    assert "timeoutSeconds: 5" in (reader.directory / "everything.yaml").read_text()


def test_monitoring(follow, reader, own_gateway):
    reader.environment |= settings_of(own_gateway)
    follow("monitor")
    assert [each["alerts"] for each in own_gateway.call("GET", "/pipelines")] == [True]


def test_writing_a_plug_in(reader, new_gateway, receiver):
    """The package goes into a folder of the test's, and is built with the tools that are there already."""
    packages = str(reader.directory / "packages")

    def start():
        gateway = new_gateway(environment={"PYTHONPATH": packages})
        reader.environment |= {"FANPOST_URL": gateway.url, "FANPOST_API_KEY": gateway.key}

    reader.stand_ins["https://billing.example.com"] = (billing := receiver.endpoint()).url
    reader.stand_ins["pip install"] = (
        f"{sys.executable} -m pip install --no-index --no-build-isolation --target {packages}"
    )
    reader.follow("docs/how-to/write-a-plug-in.md", {"pipelines create": start})
    assert bodies(billing) == [{"totalCents": 1000, "taxCents": 190}]


def test_encrypting_secrets(reader, own_gateway, receiver):
    own_gateway.pipeline(receiver.endpoint())
    stored = []

    def restart():
        stored.append(own_gateway.query("select token from pipelines")[0][0])
        for role in list(own_gateway.roles):
            role.stop()
            own_gateway.add(role.name, encryption_key_file=reader.directory / "encryption-key")
        del own_gateway.roles[:3]
        reader.environment["FANPOST_URL"] = own_gateway.url

    reader.environment |= settings_of(own_gateway)
    reader.follow("docs/how-to/encrypt-secrets.md", {"fanpost doctor\n": restart, "fanpost doctor | grep": restart})
    stored.append(own_gateway.query("select token from pipelines")[0][0])
    assert len(set(stored)) == 3
    assert [each.startswith("fpenc1.") for each in stored] == [False, True, True]


def test_using_your_own_services(reader, services):
    database_url, rabbitmq = services.databases.empty(), services.rabbitmq
    reader.environment["FANPOST_PORT"] = str(claim_port())
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in rabbitmq._environment().items())
    reader.stand_ins |= {
        "rabbitmqctl ": f"env {variables} {rabbitmq_bin()}/rabbitmqctl --node {rabbitmq.node} ",
        "add_user fanpost": "add_user reader",  # The private broker has a user named fanpost already.
        "fanpost '.*'": "reader '.*'",
        "amqp://fanpost:PASSWORD@rabbit.example.com": f"amqp://reader:PASSWORD@127.0.0.1:{rabbitmq.port}",
        "postgresql://fanpost:PASSWORD@db.example.com/fanpost?sslmode=verify-full": database_url,
    }
    reader.follow("docs/how-to/use-your-own-services.md")


def test_the_runbook(reader, own_gateway, receiver):
    own_gateway.pipeline(name="pushes", source={"provider": "github", "secret": "first-secret"})
    orders = own_gateway.pipeline(
        {"url": (billing := receiver.endpoint(410, 200)).url, "name": "billing"}, name="orders"
    )
    job_id = own_gateway.finished(own_gateway.send(orders))["id"]
    reader.environment |= settings_of(own_gateway)
    reader.follow("docs/runbook.md")
    assert own_gateway.job_when(job_id, lambda job: job["status"] == "completed")
    assert set(billing.delivered_ids()) == {job_id}


def test_the_readme(reader, own_gateway):
    """The tutorial's test runs `make run`."""
    reader.stand_ins |= {"make run\n": "true\n", ".venv/": f"{ROOT}/.venv/"}
    reader.follow("README.md")
    assert own_gateway.count("jobs") == 1


def test_a_restored_backup_delivers_what_was_unfinished_through_an_empty_broker(
    reader, services, new_gateway, receiver
):
    old, endpoint = new_gateway(roles=["ingest", "splitter"]), receiver.endpoint()
    pipeline = old.pipeline(endpoint)
    queued = old.job_when(old.send(pipeline), lambda job: job["status"] == "processing")["id"]
    old.role("splitter").stop()
    pending = old.send(pipeline)

    urls = services.new_database(), services.new_virtual_host()
    reader.environment |= {"FANPOST_DATABASE_URL": old.database_url, "EMPTY_DATABASE_URL": urls[0]}
    reader.environment["PATH"] = os.pathsep.join([str(postgres_bin()), reader.environment["PATH"]])
    reader.follow("docs/how-to/back-up-and-upgrade.md")
    with Gateway(*urls, reader.directory) as restored:
        fresh = restored.send(pipeline)
        restored.settled(pipeline)
    services.drop(*urls)
    assert sorted(endpoint.delivered_ids()) == [queued, pending, fresh]


def test_the_tutorial(reader):
    port = claim_port()
    reader.environment["FANPOST_PORT"] = str(port)
    reader.stand_ins |= {"make run\n": f"make -C {ROOT} run\n", ". .venv/": f". {ROOT}/.venv/"}
    reader.stand_ins |= {"8000": str(claim_port()), ":3000": f":{port}"}
    reader.follow("docs/tutorial.md")
