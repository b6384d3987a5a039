"""A subscriber with an ordered backlog becomes one of another kind."""

from itertools import permutations

import pytest

from tests.actions.running import MASKED, mask
from tests.together.calls import ack, pull

BODIES = [{"n": number, "card": "4242"} for number in range(6)]
MASKED_BODIES = [body | {"card": MASKED} for body in BODIES]
SETTINGS = {"ordered": True, "actions": [mask("card")], "retry": {"initialDelaySeconds": 600}}


@pytest.mark.parametrize(("before", "after"), list(permutations(["http", "amqp", "pull"], 2)))
def test_a_backlog_behind_a_distant_retry_follows_at_once_and_in_order(gateway, new_consumer, before, after):
    old, new = new_consumer(before), new_consumer(after)
    old.refuse()
    pipeline = gateway.pipeline(old.settings | SETTINGS)
    old.begin(gateway, subscriber := pipeline["subscribers"][0])
    first_id, *_ = gateway.send_many(pipeline, BODIES, at_once=1)
    gateway.job_when(first_id, lambda job: job["deliveries"])
    gateway.change_subscriber(subscriber, **{"exchange": None, "routingKey": None} | new.settings)
    new.begin(gateway, subscriber)
    gateway.settled(pipeline)
    assert ([each.json for each in new.wait(len(BODIES))], old.requests) == (MASKED_BODIES, [])


def test_a_lease_keeps_its_place_in_the_order_when_its_subscriber_gets_a_url(gateway, receiver):
    pipeline, endpoint = gateway.pipeline({"pull": True} | SETTINGS), receiver.endpoint()
    (subscriber,), job_ids = pipeline["subscribers"], gateway.send_many(pipeline, BODIES, at_once=1)
    leased = pull(gateway, subscriber)
    gateway.change_subscriber(subscriber, url=endpoint.url)
    gateway.job_when(job_ids[1], lambda job: [each["status"] for each in job["subscribers"]] == ["held"])
    assert gateway.job(job_ids[1])["subscribers"][0]["waiting"]["blockedBy"] == job_ids[0]
    assert ack(gateway, subscriber, leased) == 1
    gateway.settled(pipeline)
    assert [each.json for each in endpoint.requests] == MASKED_BODIES[1:]
