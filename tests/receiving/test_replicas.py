from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from shared.ids import first_id_at
from tests.actions.running import upper
from tests.conftest import running_gateway
from tests.harness.client import Client


@pytest.fixture(scope="module")
def gateway(services):
    with running_gateway(services, roles=["ingest", "ingest", "splitter", "notifier"]) as gateway:
        yield gateway
        assert gateway.errors() == []


@pytest.fixture
def second(gateway):
    return Client(gateway.roles[1].url, gateway.key)


def keyed(client, pipeline, key):
    response = client.post(pipeline, headers={"Idempotency-Key": key})
    assert response.status_code == 202
    return response.json()


def test_a_repeat_that_races_on_two_replicas_makes_one_job(gateway, second, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    with ThreadPoolExecutor(6) as pool:
        for key in map(str, range(15)):
            receipts = list(pool.map(keyed, [gateway, second] * 3, [pipeline] * 6, [key] * 6))
            assert len({each["jobId"] for each in receipts}) == 1
            assert sorted(each.get("duplicate", False) for each in receipts) == [False] + [True] * 5
    gateway.settled(pipeline)
    assert len(endpoint.requests) == 15


def test_only_a_key_on_the_same_pipeline_makes_a_repeat(gateway):
    one, other = gateway.pipeline(), gateway.pipeline()
    assert gateway.send(one) != gateway.send(one)
    assert keyed(gateway, one, "k")["jobId"] != keyed(gateway, other, "k")["jobId"]


@pytest.mark.parametrize(("age_hours", "repeats"), [(71.9, True), (72.1, False)])
def test_a_key_is_remembered_for_72_hours(gateway, age_hours, repeats):
    pipeline, old_id = gateway.pipeline(), first_id_at(datetime.now(UTC) - timedelta(hours=age_hours))
    gateway.query(
        "update idempotency_keys set job_id = $1 where job_id = $2", old_id, keyed(gateway, pipeline, "k")["jobId"]
    )
    receipt = keyed(gateway, pipeline, "k")
    assert (receipt["jobId"] == old_id, "duplicate" in receipt) == (repeats, repeats)
    assert keyed(gateway, pipeline, "k")["jobId"] == receipt["jobId"]


def test_new_actions_and_subscribers_hold_at_once_on_another_replica(gateway, second, receiver):
    old, new = receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline(old)
    gateway.finished(second.send(pipeline, b"not JSON"))
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [upper("a")], "subscriberUrls": [new.url]})
    assert second.post(pipeline, b"not JSON").status_code == 400
    gateway.finished(second.send(pipeline, {"a": "x"}))
    assert (old.one().body, new.one().json) == (b"not JSON", {"a": "X"})


def test_a_source_holds_at_once_on_another_replica_and_so_does_its_removal(gateway, second):
    pipeline = gateway.pipeline()
    for source, status in [(None, 202), ({"provider": "github", "secret": "s"}, 401), (None, 202)]:
        gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"source": source})
        assert second.post(pipeline).status_code == status


def test_a_rotated_token_and_a_deleted_pipeline_stop_at_once_on_another_replica(gateway, second):
    pipeline = gateway.pipeline()
    second.send(pipeline)
    rotated = gateway.call("POST", f"/pipelines/{pipeline['id']}/token/rotate")
    assert (second.post(pipeline).status_code, second.post(rotated).status_code) == (404, 202)
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    assert second.post(rotated).status_code == 404
