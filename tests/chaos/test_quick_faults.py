import json
from dataclasses import replace

import pytest

from tests.chaos.backlog import outlast_backlog
from tests.chaos.faults import FAULTS, breaches
from tests.chaos.trial import Trial
from tests.harness.gateway import QUICK
from tests.harness.services import Services
from tests.harness.waiting import until

TIMING = replace(QUICK, replica_timeout_s=4, reconnect_allowance_s=2.5)
QUICK_FAULTS = [
    *("kill ingest", "kill splitter", "kill notifier", "kill PostgreSQL", "wipe RabbitMQ in a burst"),
    *("reset RabbitMQ connections", "purge retry queues", "delete every queue", "undecodable messages"),
]


@pytest.fixture(scope="module")
def expendable_services(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("chaos")) as services:
        services.databases.skip_fsync()
        yield services


@pytest.mark.parametrize("name", QUICK_FAULTS)
def test_every_accepted_webhook_is_delivered_after_a_fault(expendable_services, name):
    with Trial(expendable_services, seed=1, timing=TIMING) as trial:
        FAULTS[name].inject(trial)
        result = trial.outcome()
    assert result.accepted > 200
    assert breaches(FAULTS[name], result) == []


def test_without_recovery_a_purge_loses_webhooks(expendable_services):
    with Trial(expendable_services, seed=1, timing=TIMING, recovery=False) as trial:
        FAULTS["purge notifications"].inject(trial)
        assert trial.outcome(timeout_s=TIMING.publish_allowance_s + TIMING.consumer_idle_s).lost >= 50


def test_recovery_leaves_a_backlog_that_is_only_waiting_alone(new_gateway, receiver):
    """It has the real timings, under which even a busy machine must publish nothing twice."""
    result = outlast_backlog(new_gateway(roles=["ingest", "splitter"], timing=None), receiver, 3000, stopped_s=7)
    assert (result.lost, result.duplicated) == (0, 0)


def test_messages_that_come_twice_make_one_delivery(new_gateway, receiver):
    gateway, endpoint = new_gateway(roles=["ingest"]), receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    job_ids = gateway.send_many(pipeline, [{}] * 50)

    def repeat(queue, messages):
        async def publish(channel):
            for message in messages * 3:
                await channel.basic_publish(json.dumps(message).encode(), routing_key=queue)

        gateway.broker(publish)

    repeat("jobs", [{"jobIds": job_ids}])
    for role in [gateway.launch("splitter") for _ in range(2)]:
        role.wait_ready()
    until(lambda: gateway.ready_in("notifications") == 50)
    repeat(
        "notifications",
        [{"jobId": id_, "subscriberId": pipeline["subscribers"][0]["id"], "ticket": 0} for id_ in job_ids],
    )
    for role in [gateway.launch("notifier") for _ in range(2)]:
        role.wait_ready()
    gateway.settled(pipeline)
    until(lambda: gateway.ready_in("notifications") == 0)
    assert sorted(request.job_id for request in endpoint.requests) == sorted(job_ids)


def test_a_message_that_outruns_its_commit_drops_no_job(new_gateway, receiver):
    """Ingest publishes only after its commit, so the job is made to appear after its message has been consumed."""
    gateway, endpoint = new_gateway(roles=["ingest", "notifier"]), receiver.endpoint()
    job_id = gateway.send(gateway.pipeline(endpoint))
    gateway.query("create table not_yet as select * from pending_jobs")
    gateway.query("delete from pending_jobs")
    until(lambda: gateway.ready_in("jobs") == 1)
    gateway.add("splitter")
    until(lambda: gateway.ready_in("jobs") == 0)
    gateway.finished(gateway.send(gateway.pipeline()))  # Messages are handled in order.
    gateway.query("insert into pending_jobs select * from not_yet")
    assert endpoint.one().job_id == job_id
