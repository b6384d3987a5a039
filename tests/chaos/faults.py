"""Each fault proves that it happened, and returns as it ends."""

import re
import shutil
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import requests

from shared.broker.topology import DELAY_QUEUES_MS, QUEUES
from tests.chaos.trial import SENDER_TIMEOUT_S, SENDERS
from tests.harness.services import manage
from tests.harness.waiting import until
from tests.upgrade.rolling import upgrade_role_by_role

RESTART_S = 3


@dataclass(frozen=True)
class Fault:
    inject: Callable
    may_refuse: bool = False
    """Only if ingest is hit, or the database is away for longer than a sender waits."""
    may_duplicate: bool = False
    """Only if an attempt that is in flight may go unrecorded."""


def down_for_ingest(trial, service):
    def says_so():
        return requests.get(f"{trial.gateway.url}/ready", timeout=10).json()[service] == "down"

    until(says_so, 40, f"ingest to say that the {service} is down", 0.1)


def held_requests(client):
    metrics = client.request("GET", "/metrics").text
    return float(re.search(r"(?m)^fanpost_webhooks_held\S* (\S+)", metrics)[1])


def kill_role(name, trial):
    """At the worst moment: what it has committed and believes published is still on its way to the broker."""
    role, proxy = trial.gateway.role(name), trial.to_rabbitmq[name]
    proxy.silence()
    until(lambda: proxy.swallowed_bytes > trial.random.randint(500, 2000))
    role.kill()
    proxy.reset()
    proxy.heal()
    role.start()
    role.wait_ready()


def kill_notifier(trial):
    role = trial.gateway.role("notifier")
    trial.answering.clear()
    until(lambda: trial.endpoint.open > 20)
    role.kill()
    trial.answering.set()
    claimed = trial.gateway.query("select job_id::text from open_deliveries where state = 'sending'")
    trial.exposed_ids = [job_id for (job_id,) in claimed]
    assert len(claimed) > 10
    role.start()
    role.wait_ready()


def restart_postgres(how, trial):
    """It stays away for a few seconds, in which each sender has a request held."""
    getattr(trial.services.postgres, how)()
    back_at = time.monotonic() + RESTART_S
    down_for_ingest(trial, "database")
    until(lambda: held_requests(trial.gateway) >= SENDERS, what="held requests")
    assert trial.gateway.request("GET", "/ready").status_code == 200
    until(lambda: time.monotonic() > back_at)
    trial.services.postgres.start()


def lose_postgres_for_long(trial):
    trial.services.postgres.kill()
    try:
        response = trial.gateway.post(trial.pipeline)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert response.elapsed.total_seconds() < SENDER_TIMEOUT_S, "the 503 came too late for its sender"
        until(lambda: trial.gateway.request("GET", "/ready").status_code == 503, what="ingest to be unready")
    finally:
        trial.services.postgres.start()


def kill_rabbitmq(trial, *, wipe=False):
    rabbitmq = trial.services.rabbitmq
    rabbitmq.kill()
    down_for_ingest(trial, "broker")
    if wipe:
        shutil.rmtree(rabbitmq.data)
    rabbitmq.start()
    if wipe:  # Only the default virtual host is there now.
        assert len(manage(rabbitmq, "GET", "vhosts")) == 1
        manage(rabbitmq, "PUT", f"vhosts/{trial.gateway.amqp_url.rpartition('/')[2]}")


def kill_subscribers_rabbitmq(trial):
    theirs = trial.services.subscribers_rabbitmq
    theirs.kill()
    until(lambda: trial.gateway.count("attempts where url like 'amqp%' and error is not null") > 5)
    theirs.start()


def wipe_in_a_burst(trial):
    """Few webhooks to many subscribers make a burst even where the senders are slow."""
    endpoint = trial.receiver.endpoint()
    job_ids = trial.gateway.send_many(trial.gateway.pipeline(*(f"{endpoint.url}/{n}" for n in range(100))), [{}] * 60)
    trial.side_traffic.owed.append((endpoint, job_ids))
    until(lambda: trial.gateway.count("open_deliveries where queue > 0 and state = 'queued'") > 1000)
    kill_rabbitmq(trial, wipe=True)


def reset(proxies, trial):
    """Deliveries can go on while the roles reconnect, so a reset counts only once it has found a connection."""
    for _ in range(5):
        until(lambda: sum(proxy.reset() for proxy in getattr(trial, proxies).values()), 40, "a connection to reset")
        trial.endpoint.wait(len(trial.endpoint.requests) + trial.random.randint(5, 50))


def silence(proxies, service, trial):
    for proxy in getattr(trial, proxies).values():
        proxy.silence()
    down_for_ingest(trial, service)
    for proxy in getattr(trial, proxies).values():
        assert proxy.swallowed_bytes
        proxy.heal()


def alarm(command, high, normal, trial):
    rabbitmq = trial.services.rabbitmq
    rabbitmq.ctl(command, high)
    try:
        until(lambda: "blocked" in rabbitmq.ctl("list_connections", "state").split(), 40, "a blocked connection")
        down_for_ingest(trial, "broker")
        trial.let_in(400)
    finally:
        rabbitmq.ctl(command, normal)


@contextmanager
def stopped(trial, name):
    role = trial.gateway.role(name)
    role.stop()
    trial.let_in(trial.random.randint(100, 300))
    yield
    role.start()
    role.wait_ready()


def purge(trial, queues):
    return sum(trial.gateway.broker(lambda channel, q=queue: channel.queue_purge(q)).message_count for queue in queues)


def purge_work_queue(queue, consumer, trial):
    with stopped(trial, consumer):
        assert purge(trial, [queue])


def purge_retry_queues(trial):
    until(lambda: purge(trial, ["retry.1s", "retry.400ms"]) > 3)


def delete(queues, trial):
    virtual_host = trial.gateway.amqp_url.rpartition("/")[2]
    until(lambda: trial.gateway.ready_in("retry.1s"))
    for queue in queues:  # The management API answers 404 for one that is not there.
        manage(trial.services.rabbitmq, "DELETE", f"queues/{virtual_host}/{queue}")


def undecodable_messages(trial):
    stranger = b'{"jobId":"x","subscriberId":1,"ticket":99999999999}'
    for queue in ("jobs", "notifications"):
        for body in (b"\xff\x00", b"", b"[]", stranger):
            trial.gateway.broker(lambda channel, q=queue, b=body: channel.basic_publish(b, routing_key=q))
    until(lambda: trial.gateway.ready_in("dead") == 8, what="all of them in the dead queue")


def raising_action(trial):
    pipeline = trial.gateway.pipeline(actionType="reshape", actionConfig={"expression": "abs(body)"})
    for job_id in trial.gateway.send_many(pipeline, [{}] * 20):
        assert trial.gateway.finished(job_id)["error"] == "reshape: abs() needs number."


FAULTS = {
    "kill ingest": Fault(partial(kill_role, "ingest"), may_refuse=True),
    "kill splitter": Fault(partial(kill_role, "splitter")),
    "kill notifier": Fault(kill_notifier, may_duplicate=True),
    "restart PostgreSQL": Fault(partial(restart_postgres, "stop")),
    "kill PostgreSQL": Fault(partial(restart_postgres, "kill")),
    "long outage of PostgreSQL": Fault(lose_postgres_for_long, may_refuse=True, may_duplicate=True),
    "kill RabbitMQ": Fault(kill_rabbitmq),
    "kill a subscriber's RabbitMQ": Fault(kill_subscribers_rabbitmq),
    "reset PostgreSQL connections": Fault(partial(reset, "to_postgres")),
    "reset RabbitMQ connections": Fault(partial(reset, "to_rabbitmq")),
    "silent PostgreSQL": Fault(partial(silence, "to_postgres", "database"), may_refuse=True, may_duplicate=True),
    "silent RabbitMQ": Fault(partial(silence, "to_rabbitmq", "broker")),
    "memory alarm": Fault(partial(alarm, "set_vm_memory_high_watermark", "0", "0.4")),
    "disk alarm": Fault(partial(alarm, "set_disk_free_limit", "1000000GB", "50MB")),
    "purge jobs": Fault(partial(purge_work_queue, "jobs", "splitter")),
    "purge notifications": Fault(partial(purge_work_queue, "notifications", "notifier")),
    "purge retry queues": Fault(purge_retry_queues),
    "delete retry queues": Fault(partial(delete, list(DELAY_QUEUES_MS)[:4])),
    "delete every queue": Fault(partial(delete, list(reversed(QUEUES)))),
    "wipe RabbitMQ": Fault(partial(kill_rabbitmq, wipe=True)),
    "wipe RabbitMQ in a burst": Fault(wipe_in_a_burst),
    "undecodable messages": Fault(undecodable_messages),
    "action raises": Fault(raising_action),
    "rolling upgrade": Fault(upgrade_role_by_role),
}

MOST_IN_FLIGHT = 256


def breaches(fault, result):
    """The guarantees that this result breaks."""
    checks = {
        "webhooks were lost": result.lost,
        "jobs are unfinished": result.unfinished,
        "webhooks were refused": result.refused and not fault.may_refuse,
        "webhooks made a second job": result.stored_twice,
        "deliveries were duplicated": result.duplicated > (MOST_IN_FLIGHT if fault.may_duplicate else 0),
        "deliveries that were not in flight were duplicated": result.needlessly_duplicated,
    }
    return [*(breach for breach, happened in checks.items() if happened), *result.side_breaches]
