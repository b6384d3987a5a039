import asyncio
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.actions.schema_recursion import is_recursive
from shared.broker.messages import to_queues
from shared.broker.topology import BURST_QUEUES, DELIVERY_QUEUES, ORDINARY_QUEUE
from shared.concurrency.slots import Capacity, FairSlots
from shared.runtime.lease import Lease
from shared.store.receiving.pending_jobs import NewDelivery
from splitter.queue_choice import QueueChoice
from tests.harness.clock import settle


async def test_ordinary_traffic_stays_in_notifications_and_a_burst_leaves_it_until_it_is_over(clock):
    choice = QueueChoice(clock)
    for _ in range(300):
        assert choice.queue_for("steady", 3) == ORDINARY_QUEUE
        await clock.advance(0.01)
    assert choice.queue_for("flood", 1000) == choice.queue_for("flood", 1) != ORDINARY_QUEUE
    assert choice.queue_for("quiet", 3) == ORDINARY_QUEUE
    await clock.advance(3)
    assert choice.queue_for("flood", 1) == ORDINARY_QUEUE


def test_many_busy_pipelines_together_cannot_fill_notifications(clock):
    choice = QueueChoice(clock)
    queues = [choice.queue_for(str(pipeline), 10) for _ in range(40) for pipeline in range(20)]
    assert 10 * queues.count(ORDINARY_QUEUE) < 900


def test_each_burst_gets_a_queue_of_its_own_and_another_splitter_follows(clock):
    choice, other = QueueChoice(clock), QueueChoice(clock)
    owners = {choice.queue_for(f"flood {n}", 1000): f"flood {n}" for n in BURST_QUEUES}
    assert sorted(owners) == list(BURST_QUEUES)
    other.set_owners(owners)
    assert {other.queue_for(pipeline_id, 1000): pipeline_id for pipeline_id in reversed(owners.values())} == owners


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2), st.integers(0, 2)), max_size=200))
def test_messages_name_each_delivery_once_in_its_queue(triples):
    deliveries = [NewDelivery(str(job), str(subscriber), "", 0, queue=queue) for job, subscriber, queue in triples]
    named = Counter(each for message in to_queues(deliveries, 1) for each in named_in(message))
    assert named == Counter((each.job_id, each.subscriber_id, DELIVERY_QUEUES[each.queue]) for each in deliveries)


def named_in(message):
    body = json.loads(message.body)
    return [(id_, body["subscriberId"], message.routing_key) for id_ in body.get("jobIds") or [body["jobId"]]]


async def test_busy_owners_leave_slots_and_memory_for_a_newcomer():
    slots, inside, may_end = FairSlots(common=Capacity(3, 50), whole=Capacity(9, 100)), [], asyncio.Event()

    async def use(owner, size):
        async with slots.slot(owner, size):
            inside.append(owner)
            await may_end.wait()

    wanted = [("large", 21)] * 6 + [("many", 1)] * 6 + [("new", 30), ("late", 30)]
    using = asyncio.gather(*(use(*each) for each in wanted))
    await settle()
    assert inside == ["large", "large", "many", "new"]
    may_end.set()
    await using
    assert len(inside) == len(wanted)


def test_a_lease_covers_no_claim_from_before_a_gap():
    (lease := Lease()).renew(0, until=8)
    lease.renew(5, until=13)
    assert (lease.covers(1, now=12), lease.covers(1, now=13)) == (True, False)
    lease.renew(70, until=78)
    assert (lease.covers(1, now=71), lease.covers(70, now=71)) == (False, True)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"properties": {"id": {"type": "string"}, "$ref": {"type": "string"}}}, False),
        ({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {}}}, False),
        ({"items": {"$ref": "#"}}, True),
        ({"$ref": "#/$defs/a~1b", "$defs": {"a/b": {"allOf": [{"$ref": "#/$defs/a~1b"}]}}}, True),
        ({"$defs": {"a": {"items": {"$ref": "#/$defs/b"}}, "b": {"items": {"$ref": "#/$defs/a"}}}}, True),
        ({"$anchor": "top", "items": {"$ref": "#top"}}, True),
    ],
)
def test_a_schema_is_recursive_if_a_reference_can_lead_back_to_itself(schema, expected):
    assert is_recursive(schema) is expected
