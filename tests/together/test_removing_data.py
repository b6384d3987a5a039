import secrets

import pytest
from standardwebhooks import Webhook

from tests.actions.running import MASKED, action, mask
from tests.harness.waiting import until
from tests.team.dump import found_in_database
from tests.together.calls import ack, completed_operation, operation_of, pull, verified_body

KINDS = ("http", "amqp", "pull")


def adding(**fields):
    return action("enrich", set=fields)


@pytest.mark.parametrize("reprocess", [False, True])
def test_jobs_that_are_erased_during_a_replay_are_in_no_table_and_reach_no_subscriber(
    new_gateway, new_consumer, reprocess
):
    gateway, consumers = new_gateway(), {kind: new_consumer(kind) for kind in KINDS}
    entries = [each.settings | {"actions": [mask("card"), adding(to=kind)]} for kind, each in consumers.items()]
    pipeline = gateway.pipeline(*entries, actions=[adding(version=1)], eventTypeFrom="body.customer")
    path, subscribers = f"/pipelines/{pipeline['id']}", dict(zip(KINDS, pipeline["subscribers"], strict=True))
    customers = kept, early, late = [secrets.token_hex(12) for _ in range(3)]
    bodies = [{"customer": each, "card": "4242"} for each in customers] * 130  # More than one slice of a replay.
    customer_of = dict(zip(gateway.send_many(pipeline, bodies), customers * 130, strict=True))
    acked = 0
    while acked < len(bodies):
        acked += ack(gateway, subscribers["pull"], pull(gateway, subscribers["pull"]))
    gateway.settled(pipeline)
    for kind in ("http", "amqp"):
        consumers[kind].wait(len(bodies))
        consumers[kind].requests.clear()
        gateway.change_subscriber(subscribers[kind], paused=True)
    gateway.call("PATCH", path, {"actions": [adding(version=2)]})

    # One customer is erased between the replay's slices, and one when its new results are stored and some are leased.
    gateway.role("splitter").stop()
    replay = gateway.call("POST", f"{path}/replay", {"status": "completed", "reprocess": reprocess})
    first_slice = operation_of(gateway, replay)["done"]
    erasures = [gateway.call("POST", f"{path}/erase", {"q": early})]
    assert 0 < first_slice < replay["count"] == len(bodies)
    gateway.add("splitter")
    completed_operation(gateway, replay)
    until(lambda: not gateway.count("open_deliveries where state = 'preparing'"))
    leased = pull(gateway, subscribers["pull"], max=30)
    erasures.append(gateway.call("POST", f"{path}/erase", {"q": late}))
    assert [completed_operation(gateway, each)["done"] for each in erasures] == [130, 130]
    leased_late = [each for each in leased if customer_of[each["jobId"]] == late]
    assert ack(gateway, subscribers["pull"], leased_late, error=f"no customer {late}") == 0
    assert ack(gateway, subscribers["pull"], leased, error="later") == len(leased) - len(leased_late)

    consumers["pull"].begin(gateway, subscribers["pull"])
    for kind in ("http", "amqp"):
        gateway.change_subscriber(subscribers[kind], paused=False)
    gateway.settled(pipeline)
    kept_ids = sorted(id_ for id_, customer in customer_of.items() if customer == kept)
    for kind, consumer in consumers.items():
        requests, expected = (
            consumer.wait(130),
            {"customer": kept, "card": MASKED, "version": 1 + reprocess, "to": kind},
        )
        assert sorted(each.job_id for each in requests) == kept_ids
        assert [Webhook(subscribers[kind]["secret"]).verify(each.body, each.headers) for each in requests] == [
            expected
        ] * 130
    assert found_in_database(gateway.database_url, [early, late]) == []
    # An operation keeps the id that it has reached, as its place in the range.
    assert {table for _, table in found_in_database(gateway.database_url, customer_of.keys() - kept_ids)} <= {
        "operations"
    }
    replayed = first_slice + sum(customer_of[id_] != early for id_ in sorted(customer_of)[first_slice:])
    operation = operation_of(gateway, replay)
    assert (operation["done"], operation["total"], operation["waiting"]) == (replayed, replayed, 0)
    assert gateway.errors() == []


def test_erasing_a_leased_job_lets_the_next_in_order_be_pulled(gateway):
    pipeline = gateway.pipeline({"pull": True, "ordered": True, "maxConcurrency": 1})
    (worker,), job_ids = pipeline["subscribers"], gateway.send_many(pipeline, [{}] * 2, at_once=1)
    (leased,) = pull(gateway, worker)
    gateway.call("DELETE", f"/jobs/{leased['jobId']}")
    assert [each["jobId"] for each in (leased, *pull(gateway, worker))] == job_ids


def test_a_body_outlasts_a_lease_that_runs_out_and_then_goes_with_its_results_and_errors(gateway, receiver):
    private, retry = secrets.token_hex(12), {"initialDelaySeconds": 0.1}
    entries = receiver.endpoint(), {"pull": True, "actions": [mask("card")]}
    pipeline = gateway.pipeline(*entries, bodyRetentionDays=0, retry=retry)
    worker, job_id = pipeline["subscribers"][1], gateway.send(pipeline, {"customer": private, "card": "4242"})
    lost = pull(gateway, worker)
    gateway.shorten_leases(worker)
    assert ack(gateway, worker, pull(gateway, worker), error=f"no customer {private}") == 1
    # A later job has lost its bodies, so the first one has been checked too.
    later_id = gateway.send(gateway.pipeline(receiver.endpoint(), bodyRetentionDays=0))
    gateway.job_when(later_id, lambda job: job["bodiesDroppedAt"])
    (last,) = pull(gateway, worker)
    assert (last["attempt"], verified_body(worker, last)) == (3, {"customer": private, "card": MASKED})
    assert ack(gateway, worker, [last]) == 1
    assert gateway.job_when(job_id, lambda job: job["bodiesDroppedAt"])["status"] == "completed"
    assert ack(gateway, worker, lost, error=f"no customer {private}") == 0
    assert found_in_database(gateway.database_url, [private]) == []
