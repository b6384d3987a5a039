import asyncio
import re
import secrets
from concurrent.futures import ThreadPoolExecutor

from tests.actions.running import action, mask
from tests.harness.receiver import echo
from tests.harness.waiting import until
from tests.team.dump import found_in_database
from tests.team.keys import new_key, refusal

PAUSED = {"url": "http://127.0.0.1:9/", "paused": True}
ENRICH = action("enrich", addTimestamp=True)
TABLES = ("payloads", "results", "attempts", "undelivered", "pending_jobs", "open_deliveries", "idempotency_keys")


def send_private(gateway, pipeline, private):
    headers = {"X-Customer": private, "Idempotency-Key": private}
    return gateway.send(pipeline, {"customer": private}, headers=headers, suffix=f"?customer={private}")


def leftovers(gateway):
    return {
        table: n for table in TABLES[:-1] if (n := gateway.count(f"{table} where job_id not in (select id from jobs)"))
    }


def ids_in(gateway, pipeline):
    return [job["id"] for job in gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"], "limit": 1000})]


def test_erasing_a_job_leaves_nothing_of_it_and_calls_off_its_deliveries(gateway, receiver):
    private, paused = secrets.token_hex(12), receiver.endpoint()
    subscribers = [receiver.endpoint(echo(200)), receiver.endpoint(echo(500)), {"url": paused.url, "paused": True}]
    pipeline = gateway.pipeline(*subscribers, actions=[ENRICH], retry={"maxAttempts": 1}, forwardHeaders=["X-Customer"])
    job_id = send_private(gateway, pipeline, private)
    gateway.job_when(job_id, lambda job: job["attemptCount"] == 2)
    assert {table for _, table in found_in_database(gateway.database_url, [private])} == {*TABLES[:3], "jobs"}

    assert gateway.call("DELETE", f"/jobs/{job_id}") == {"id": job_id}
    assert found_in_database(gateway.database_url, [private]) == []
    assert [table for table in TABLES if gateway.count(f"{table} where job_id = '{job_id}'")] == []
    assert [gateway.request(method, f"/jobs/{job_id}").status_code for method in ("GET", "DELETE")] == [404, 404]
    gateway.change_subscriber(pipeline["subscribers"][2], paused=False)
    again = gateway.finished(send_private(gateway, pipeline, private))
    assert paused.delivered_ids() == [again["id"]]


def test_an_answer_that_comes_after_the_erasure_is_not_stored(gateway, receiver):
    private, erased = secrets.token_hex(12), []

    async def echo_once_erased(request):
        while not erased:  # noqa: ASYNC110 (another thread sets it)
            await asyncio.sleep(0.01)
        return await echo(500)(request)

    pipeline = gateway.pipeline(endpoint := receiver.endpoint(echo_once_erased))
    job_id = send_private(gateway, pipeline, private)
    endpoint.wait()
    erased.append(gateway.call("DELETE", f"/jobs/{job_id}"))
    until(lambda: any(line.get("job_id") == job_id for line in gateway.role("notifier").log()))
    assert found_in_database(gateway.database_url, [private]) == []


def test_erasing_by_a_search_takes_what_the_list_shows_and_keeps_no_search_text(gateway):
    private, pipeline, other = secrets.token_hex(12), gateway.pipeline(PAUSED), gateway.pipeline()
    kept_ids = [gateway.send(pipeline), gateway.send(other, {"customer": private.upper()})]
    gateway.send_many(pipeline, [{"customer": private}] * 1100)
    path = f"/pipelines/{pipeline['id']}/erase"
    assert gateway.call("POST", path, {"q": private, "dryRun": True})["count"] > 0
    assert gateway.count(f"jobs where pipeline_id = '{pipeline['id']}'") == 1101

    operation = f"/operations/{gateway.call('POST', path, {'q': private})['operationId']}"
    assert refusal(new_key(gateway, "operator").request("DELETE", operation)) == (403, "forbidden")
    until(lambda: gateway.call("GET", operation)["status"] == "completed")
    assert gateway.call("GET", operation)["done"] == 1100
    assert [*ids_in(gateway, pipeline), *ids_in(gateway, other)] == kept_ids
    assert found_in_database(gateway.database_url, [private]) == []


def test_a_filter_that_is_empty_or_in_the_wrong_place_erases_nothing(gateway):
    job_id = gateway.send(pipeline := gateway.pipeline())
    erase, job = f"/pipelines/{pipeline['id']}/erase", f"/jobs/{job_id}"
    for call in [
        *(("POST", erase, given) for given in ({"q": " "}, {"q": None}, {"until": None}, {"eventType": ""})),
        *(("POST", f"{erase}?{query}") for query in ("q=ada", "dryRun=true")),
        *(("DELETE", f"{job}?dryRun=true"), ("DELETE", job, {"dryRun": True})),
    ]:
        assert refusal(gateway.request(*call)) == (400, "invalid_request"), call
    assert gateway.call("DELETE", job, {}) == {"id": job_id}


def test_erasing_by_a_delivery_id_keeps_no_trace_of_it_and_a_masked_pipeline_says_what_may_be_missed(gateway):
    private, pipeline = secrets.token_hex(12), gateway.pipeline(actions=[mask("card")])
    send_private(gateway, pipeline, private)
    call = ("POST", f"/pipelines/{pipeline['id']}/erase", {"deliveryId": private})
    first, repeat = (gateway.call(*call, headers={"Idempotency-Key": "once"}) for _ in range(2))
    assert (first["count"], repeat["count"], repeat["operationId"]) == (1, 1, first["operationId"])
    assert all("masked value" in each["reason"] for each in (first, repeat))
    assert found_in_database(gateway.database_url, [private]) == []
    assert gateway.count(f"operations where id = '{first['operationId']}' and request_hash is null") == 1


def test_an_erasure_counts_the_jobs_that_store_what_its_search_cannot_see(new_gateway):
    def reason(**filters):
        answer = gateway.call("POST", f"/pipelines/{pipeline['id']}/erase", {"dryRun": True, **filters})
        assert answer["count"] == 0
        return answer["reason"]

    def split(body):
        return gateway.finished(gateway.send(pipeline, body))

    gateway, person = new_gateway(roles=["ingest", "splitter"]), {"email": "ada@example.com"}
    pipeline = gateway.pipeline()
    before_the_mask = split(person)
    assert reason(q="bob@example.com") == "No job matches the filters."
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [mask("email")]})
    masked = split(person)
    assert "still store" not in reason(q="ada@", since=masked["createdAt"])
    gateway.role("splitter").stop()
    gateway.send(pipeline, person)

    assert gateway.count("payloads where position('ada@' in body) > 0") == 2
    assert "Up to 2 jobs" in reason(q="ada@")
    assert reason(q="ada@") == reason(q="bob@")
    assert "Up to 1 job " in reason(q="ada@", status="pending")
    since, until_ = re.findall(r"\d{4}-\S+Z", reason(q="ada@", until=masked["createdAt"]))
    gateway.call("POST", f"/pipelines/{pipeline['id']}/erase", {"since": since, "until": until_})
    assert len(remaining := ids_in(gateway, pipeline)) == 2
    assert before_the_mask["id"] not in remaining


def test_an_erasure_by_a_search_tells_of_a_withheld_payload(gateway):
    pipeline = gateway.pipeline(actions=[action("reshape", expression="body.absent"), mask("who")])
    assert gateway.finished(gateway.send(pipeline, {"email": "ada@example.com"}))["status"] == "failed"
    answer = gateway.call("POST", f"/pipelines/{pipeline['id']}/erase", {"q": "ada@"})
    assert (answer["count"], "Up to 1 job " in answer["reason"]) == (0, True)


def test_an_erasure_by_an_event_type_that_a_late_mask_hides_says_so(gateway):
    pipeline = gateway.pipeline(eventTypeFrom="body.kind")
    gateway.finished(gateway.send(pipeline, {"kind": "diagnosis"}))
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [mask("kind")]})
    answer = gateway.call("POST", f"/pipelines/{pipeline['id']}/erase", {"eventType": "diagnosis"})
    assert (answer["count"], "Up to 1 job " in answer["reason"]) == (0, True)


def test_a_slice_of_an_erasure_goes_by_the_deliveries_that_its_jobs_have(new_gateway):
    gateway = new_gateway(roles=["ingest", "splitter"])
    pipeline = gateway.pipeline(*[PAUSED | {"when": "body.wanted"}] * 300)
    gateway.send_many(pipeline, [{}] * 100 + [{"wanted": True}] * 40, at_once=1)
    until(lambda: not gateway.count("pending_jobs"))
    gateway.role("splitter").stop()
    assert gateway.call("POST", f"/pipelines/{pipeline['id']}/erase")["count"] == 140
    assert gateway.count("jobs") == 40 - 34  # The 34th of the wanted jobs brings the 10,001st delivery.


def test_a_deleted_pipelines_jobs_can_be_erased_by_a_deleted_subscriber(gateway, receiver):
    pipeline = gateway.pipeline({"url": receiver.endpoint().url, "when": "body.wanted"})
    _, unwanted = (gateway.finished(gateway.send(pipeline, {"wanted": each}))["id"] for each in (True, False))
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    gateway.call("POST", f"/pipelines/{pipeline['id']}/erase", {"subscriberId": pipeline["subscribers"][0]["id"]})
    assert ids_in(gateway, pipeline) == [unwanted]


def test_erasing_during_a_flood_leaves_no_row_behind_and_loses_nothing_of_another_pipeline(gateway, receiver):
    ordered = {"url": receiver.endpoint().url, "orderKey": "n"}
    erased = gateway.pipeline(receiver.endpoint(), receiver.endpoint(500), ordered, actions=[ENRICH])
    other = gateway.pipeline(endpoint := receiver.endpoint())
    bodies = [{"n": number % 50, "filler": "x" * 40_000 * (number % 20 == 0)} for number in range(600)]
    with ThreadPoolExecutor() as pool:
        floods, count = [pool.submit(gateway.send_many, each, bodies, 4) for each in (erased, other)], 0
        while not floods[0].done() or ids_in(gateway, erased):
            count += gateway.call("POST", f"/pipelines/{erased['id']}/erase")["count"]
    gateway.settled(other)
    assert count >= len(floods[0].result())
    assert sorted(endpoint.delivered_ids()) == sorted(floods[1].result())
    assert leftovers(gateway) == {}
