import yaml

from tests.actions.running import MASKED, mask
from tests.team.keys import new_key
from tests.together.calls import ack, completed_operation, operation_of, pull, verified_body

KEYS = 3


def orders(numbers, keys=KEYS):
    return [{"n": number, "key": number % keys, "card": "4242"} for number in numbers]


def by_key(bodies):
    """The sort is stable, so two lists come out equal only if each key's bodies were in the same order."""
    return sorted(bodies, key=lambda body: body["key"])


def masked(bodies):
    return [body | {"card": MASKED} for body in bodies]


def test_an_operator_of_one_pipeline_backfills_an_ordered_subscriber_that_pulls_and_masks(
    gateway, receiver, terminal_of
):
    pipeline, other = gateway.pipeline(sibling := receiver.endpoint()), gateway.pipeline({"pull": True})
    old, live = orders(range(18)), orders(range(18, 24))
    old_ids, other_id = gateway.send_many(pipeline, old, at_once=1), gateway.send(other)
    gateway.settled(pipeline)
    settings = {"name": "worker", "pull": True, "orderKey": "key", "actions": [mask("card")]}
    worker = gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", settings)
    operator = new_key(gateway, "operator", pipeline)

    result = terminal_of(operator).json("backfill", "worker", "--since", "1h", "--yes")
    taken, unsent = [], iter(live)
    while len(taken) < len(old + live):
        deliveries = pull(operator, worker)
        bodies = [verified_body(worker, each) for each in deliveries]
        assert len({(body["n"] < len(old), body["key"]) for body in bodies}) == len(bodies)
        if body := next(unsent, None):
            gateway.send(pipeline, body)
        assert ack(operator, worker, deliveries) == len(deliveries)
        taken += bodies

    for sent in (old, live):
        assert by_key(body for body in taken if body in masked(sent)) == by_key(masked(sent))
    gateway.settled(pipeline)
    assert sorted((each.json for each in sibling.requests), key=lambda body: body["n"]) == old + live
    (operation,) = operator.call("GET", "/operations")
    assert (result["count"], operation["done"], operation["total"], operation["waiting"]) == (18, 18, 18, 0)
    assert [each["success"] for each in operator.job(old_ids[0])["deliveries"]] == [True, True]

    stranger = f"/subscribers/{other['subscribers'][0]['id']}"
    for call in [*(("POST", f"{stranger}/{verb}", {}) for verb in ("backfill", "pull")), ("GET", f"/jobs/{other_id}")]:
        assert operator.request(*call).status_code == 404, call
    assert {job["pipelineId"] for job in operator.call("GET", "/jobs")} == {pipeline["id"]}
    (entry,) = gateway.call("GET", "/audit", params={"keyName": operator.stored["name"]})
    assert (entry["action"], entry["target"], entry["details"]["count"]) == ("subscriber.backfill", worker["id"], 18)


def test_a_file_that_is_applied_during_a_backfill_moves_and_masks_all_of_it_in_order(
    new_gateway, receiver, terminal_of
):
    gateway, endpoint = new_gateway(), receiver.endpoint()
    pipeline, bodies = gateway.pipeline(), orders(range(1100), keys=200)
    job_ids = gateway.send_many(pipeline, bodies)
    gateway.settled(pipeline)
    gateway.role("splitter").stop()

    def apply(**settings):
        subscribers = [{"name": "worker", "orderKey": "key", **settings}]
        file = yaml.safe_dump({"pipelines": [{"name": pipeline["name"], "subscribers": subscribers}]})
        terminal_of(gateway)("apply", "-", stdin=file)
        return gateway.call("GET", f"/pipelines/{pipeline['id']}/subscribers")[0]

    result = gateway.call("POST", f"/subscribers/{apply(pull=True)['id']}/backfill")
    apply(url=endpoint.url, actions=[mask("card")])
    assert operation_of(gateway, result)["status"] == "running"
    gateway.add("splitter")
    assert completed_operation(gateway, result)["done"] == len(bodies)
    gateway.settled(pipeline)
    accepted = [body for _, body in sorted(zip(job_ids, bodies, strict=True))]
    assert by_key(each.json for each in endpoint.requests) == by_key(masked(accepted))
    assert gateway.errors() == []
