"""A virtual host that another Fanpost, or another application, uses too."""

import asyncio
import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import unquote

import pytest

from fanpost.local.binaries import postgres_bin
from shared.broker import virtual_host
from shared.broker.channel import BrokerUnavailable, open_channel
from shared.broker.topology import QUEUES, declare
from shared.broker.virtual_host import ANOTHER_FANPOST, VirtualHost
from tests.cli.test_doctor import doctor_of
from tests.destinations import brokers
from tests.harness.background import run
from tests.harness.gateway import QUICK, Gateway
from tests.harness.services import manage, with_channel
from tests.harness.waiting import until


@pytest.fixture
def url(services, monkeypatch):
    monkeypatch.setattr(virtual_host, "TAKE_OVER_AFTER_S", 0.05)
    yield (url := services.new_virtual_host())
    manage(services.rabbitmq, "DELETE", f"vhosts/{url.rpartition('/')[2]}")


def replica_of(installation, url):
    (host := VirtualHost([url])).identify(installation)
    return host


@asynccontextmanager
async def consuming(host):
    async with open_channel(host.urls[0], "test") as channel:
        await host.declare(channel)
        await host.claim(channel.connection)
        tag = (await channel.basic_consume("jobs", lambda _: asyncio.sleep(0))).consumer_tag
        yield
        await channel.basic_cancel(tag)


async def refusal(host):
    try:
        async with consuming(host):
            return None
    except BrokerUnavailable as error:
        return str(error)


def names(services, url, kind):
    listed = manage(services.rabbitmq, "GET", f"{kind}/{url.rpartition('/')[2]}")
    return {each["name"] for each in listed if each["name"] and not each["name"].startswith("amq.")}


def failures(directory, database_url, amqp_url, *checks):
    findings = doctor_of(directory, database_url, amqp_url).json("doctor", code=1)
    return [each["message"] for each in findings if each["check"] in checks and each["status"] != "ok"]


def test_a_second_fanpost_says_why_it_keeps_out_and_the_first_goes_on(gateway, services, receiver, tmp_path):
    with Gateway(services.databases.empty(), gateway.amqp_url, tmp_path, (), timing=QUICK) as second:
        splitter = second.launch("splitter")
        until(lambda: any(line.get("cause") == ANOTHER_FANPOST for line in splitter.log()), 40, second.logs)
        assert failures(tmp_path, second.database_url, second.amqp_url, "topology", "consumers") == [ANOTHER_FANPOST]
        assert not splitter.is_ready()
        assert gateway.broker(lambda channel: channel.queue_declare("jobs", passive=True)).consumer_count == 1
        assert gateway.finished(gateway.send(gateway.pipeline(receiver.endpoint())))["status"] == "completed"


def test_doctor_counts_the_consumers_that_a_copy_of_the_database_does_not_know(gateway, services, tmp_path):
    copy = services.databases.migrated()  # The gateway's database is a copy of the same template.
    warnings = failures(tmp_path, copy, gateway.amqp_url, "topology", "consumers")
    assert [each.partition(". Unless")[0] for each in warnings if "copy of this database" in each] == [
        "Queue jobs has 1 consumer, but this database knows 0 splitters",
        "Queue notifications has 1 consumer, but this database knows 0 notifiers",
    ]


def test_a_fanpost_on_a_copy_of_the_database_is_noticed_and_takes_no_webhook_away(
    new_gateway, services, receiver, tmp_path
):
    def send_two(gateway, pipeline):
        """Consumers take turns, so the other Fanpost gets one of two messages in a row."""
        ids = [gateway.send(pipeline) for _ in range(2)]
        until(lambda: not gateway.count("pending_jobs"))
        return ids

    timing, endpoints = replace(QUICK, consumer_check_interval_s=0.5), [receiver.endpoint(), receiver.endpoint()]
    first, copy, dump = new_gateway(timing=timing), services.databases.empty(), tmp_path / "fanpost.dump"
    pipeline = first.pipeline(endpoints[0])
    subprocess.run([postgres_bin() / "pg_dump", "-Fc", f"--file={dump}", first.database_url], check=True)
    subprocess.run([postgres_bin() / "pg_restore", f"--dbname={copy}", dump], check=True)
    assert "takes messages" not in first.logs()
    with Gateway(copy, first.amqp_url, tmp_path, timing=timing) as second:
        second.change_subscriber(pipeline["subscribers"][0], url=endpoints[1].url)
        there = second.call("GET", f"/pipelines/{pipeline['id']}")
        sent = [send_two(first, pipeline), send_two(second, there)]
        until(lambda: not (first.count("open_deliveries") or second.count("open_deliveries")), 90)
        until(lambda: "work recovered" in first.logs() + second.logs())
        assert [sorted(each.delivered_ids()) for each in endpoints] == sent
        until(lambda: all("takes messages" in each.logs() for each in (first, second)))
        assert first.errors() == second.errors() == []


def test_doctor_does_not_ask_to_start_a_role_that_runs_but_consumes_nothing(gateway, url, tmp_path):
    with_channel(url, declare)
    lines = failures(tmp_path, gateway.database_url, url, "consumers")
    assert [each.partition(": ")[0] for each in lines] == [
        "Nothing consumes the queue jobs, though this database knows 1 splitter",
        "Nothing consumes the queue notifications, though this database knows 1 notifier",
    ]


async def test_a_connection_that_is_lost_during_the_check_is_named_in_plain_words(url):
    async with open_channel(url, "test") as channel:
        connection = channel.connection
    with pytest.raises(BrokerUnavailable, match=r"^the connection was lost$"):
        await replica_of("ours", url).claim(connection)


async def test_replicas_that_start_at_once_take_over_from_a_fanpost_that_is_gone(url):
    for installation in ("first", "second"):
        assert await asyncio.gather(*(refusal(replica_of(installation, url)) for _ in range(4))) == [None] * 4


async def test_a_fanpost_that_was_kept_out_does_not_take_over_while_the_other_restarts(url):
    second = replica_of("second", url)
    async with consuming(replica_of("first", url)):
        assert await refusal(second) == ANOTHER_FANPOST
    assert await refusal(second) == ANOTHER_FANPOST
    assert await refusal(replica_of("first", url)) is None


def test_a_fanpost_that_was_kept_out_does_not_take_a_wiped_broker_first(services, url):
    async def meet():
        async with consuming(replica_of("first", url)):
            return await refusal(second)

    second = replica_of("second", url)
    assert run(meet()) == ANOTHER_FANPOST
    for method in ("DELETE", "PUT"):
        manage(services.rabbitmq, method, f"vhosts/{url.rpartition('/')[2]}")
    assert run(refusal(second)) == ANOTHER_FANPOST
    assert run(refusal(replica_of("first", url))) is None


async def test_a_replica_that_was_kept_out_joins_once_another_of_its_own_has_taken_over(url):
    second = replica_of("second", url)
    async with consuming(replica_of("first", url)):
        assert await refusal(second) == ANOTHER_FANPOST
    assert [await refusal(replica_of("second", url)), await refusal(second)] == [None, None]


async def test_both_exchanges_count_as_ours_when_the_queues_were_deleted(url):
    assert await refusal(replica_of("ours", url)) is None
    async with open_channel(url, "test") as channel:
        await channel.exchange_delete("fanpost.installation")  # A user with narrow permissions never has it.
        for queue in ("jobs", "notifications", "dead"):
            await channel.queue_delete(queue)
    assert await refusal(replica_of("ours", url)) is None


async def test_a_replica_joins_those_of_a_release_that_claimed_nothing(url):
    async with consuming(replica_of("ours", url)), open_channel(url, "test") as channel:
        await channel.exchange_delete("fanpost.installation")
        assert await refusal(replica_of("ours", url)) is None


def test_a_user_whose_permissions_name_only_the_queues_still_works(services, url):
    host = brokers.VirtualHost(services.rabbitmq, url)
    limited = host.url_of_new_user(write="")
    assert "No permission: the user in FANPOST_AMQP_URL" in run(refusal(replica_of("ours", limited)))
    permissions = dict.fromkeys(("configure", "read", "write"), r"^(jobs|notifications|dead|retry|pulls|amq\.default)")
    user = unquote(limited.split("//")[1].partition(":")[0])
    manage(services.rabbitmq, "PUT", f"permissions/{host.quoted_name}/{user}", json=permissions)
    assert run(refusal(replica_of("ours", limited))) is None


@pytest.mark.parametrize(
    ("queue", "exchange", "named"), [("jobs", None, "queue jobs"), ("mail", "jobs", "exchange jobs")]
)
def test_another_applications_names_and_messages_are_left_alone(services, url, tmp_path, queue, exchange, named):
    async def set_up(channel):
        await channel.queue_declare(queue, durable=True)
        if exchange:
            await channel.exchange_declare(exchange, exchange_type="direct", durable=True)
            await channel.queue_bind(queue, exchange, "jobs")
        await channel.basic_publish(b"theirs", exchange=exchange or "", routing_key="jobs")

    with_channel(url, set_up)
    line = run(refusal(replica_of("ours", url)))
    assert named in line
    assert line.endswith("a virtual host of its own in FANPOST_AMQP_URL.")
    assert failures(tmp_path, services.databases.migrated(), url, "topology", "consumers") == [line]
    assert (names(services, url, "queues"), names(services, url, "exchanges")) == ({queue}, {exchange} - {None})
    assert [each.body for each in brokers.VirtualHost(services.rabbitmq, url).take(queue)] == [b"theirs"]


def test_a_limit_on_queues_is_explained(services, url):
    manage(services.rabbitmq, "PUT", f"vhost-limits/{url.rpartition('/')[2]}/max-queues", json={"value": 2})
    assert f"Raise its max-queues: Fanpost needs {len(QUEUES)}" in run(refusal(replica_of("ours", url)))


def test_a_less_common_name_is_explained_too(url):
    with_channel(url, lambda channel: channel.queue_declare("retry.1s", durable=True))
    assert "the queue retry.1s" in run(refusal(replica_of("ours", url)))
