"""A long, healthy backlog, which recovery must leave alone."""

import time

from shared.broker.topology import DELIVERY_QUEUES
from tests.chaos.trial import Result
from tests.harness.waiting import until

SUBSCRIBERS = 10


def outlast_backlog(gateway, receiver, deliveries, stopped_s):
    """The gateway has no notifier yet."""
    endpoints = [receiver.endpoint() for _ in range(SUBSCRIBERS)]
    pipeline = gateway.pipeline(*endpoints)
    job_ids = gateway.send_many(pipeline, [{}] * (deliveries // SUBSCRIBERS))
    until(lambda: not gateway.count("pending_jobs"), 600, "the backlog to build", 0.5)
    assert gateway.count("open_deliveries where queue > 0") > deliveries / 2

    def long_overdue():
        return not gateway.count(f"open_deliveries where due_at > now() - interval '{stopped_s} seconds'")

    until(long_overdue, stopped_s + 60, interval_s=1)
    gateway.add("notifier")
    started_at = time.time()
    gateway.settled(pipeline, 600)
    log = gateway.role("splitter").log()
    assert not any(gateway.ready_in(queue) for queue in DELIVERY_QUEUES)
    recovered = [(line["kind"], line["count"]) for line in log if line["event"] == "work recovered"]
    assert not recovered, f"recovery republished {recovered}"
    delivered = sum(len(set(endpoint.delivered_ids()) & set(job_ids)) for endpoint in endpoints)
    times = [request.at - started_at for endpoint in endpoints for request in endpoint.requests]
    return Result(deliveries, 0, delivered, len(times) - delivered, 0, max(0, min(times)), max(times))
