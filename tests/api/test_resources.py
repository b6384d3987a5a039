import re
from base64 import b64decode

from tests.actions.running import action


def test_a_pipeline_is_created_read_listed_and_deleted(gateway, receiver):
    endpoint, config = receiver.endpoint(), {"addTimestamp": True}
    given = {"name": "First", "actionType": "enrich", "actionConfig": config, "subscriberUrls": [endpoint.url]}
    pipeline = gateway.call("POST", "/pipelines", given)
    (subscriber,), path = pipeline["subscribers"], f"/pipelines/{pipeline['id']}"
    assert re.fullmatch("[0-9a-f]{40}", pipeline["sourceToken"])
    assert pipeline["sourceUrl"] == f"{gateway.url}/webhooks/{pipeline['sourceToken']}"
    assert (pipeline["actionConfig"], pipeline["actions"]) == (config, [action("enrich", **config)])
    assert len(b64decode(subscriber["secret"].removeprefix("whsec_"))) == 32
    hidden = pipeline | {"subscribers": [subscriber | {"secret": "***"}]}
    assert gateway.call("GET", path) == gateway.call("GET", "/pipelines")[0] == hidden

    job = gateway.finished(gateway.send(pipeline))
    assert gateway.call("DELETE", path) == {"id": pipeline["id"]}
    assert [gateway.request(method, path).status_code for method in ("GET", "PATCH", "DELETE")] == [404] * 3
    assert pipeline["id"] not in [each["id"] for each in gateway.call("GET", "/pipelines")]
    deliveries = [each | {"subscriberStatus": "deleted"} for each in job["subscribers"]]
    assert gateway.job(job["id"]) == job | {"subscribers": deliveries}


def test_a_subscriber_is_added_paused_and_deleted_with_its_open_deliveries(gateway, receiver):
    pipeline, endpoint = gateway.pipeline(), receiver.endpoint()
    response = gateway.request("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": endpoint.url})
    subscriber = response.json()["data"]
    assert (response.status_code, subscriber["status"], subscriber["timeoutSeconds"]) == (201, "active", 15)
    paused = gateway.change_subscriber(subscriber, paused=True)
    assert paused == subscriber | {"paused": True, "status": "paused", "secret": "***", "etag": paused["etag"]}
    assert gateway.call("GET", f"/pipelines/{pipeline['id']}/subscribers") == [paused]
    assert gateway.change_subscriber(subscriber, **paused) == paused

    job = gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])
    assert (job["status"], job["subscribers"][0]["waiting"]["reason"]) == ("processing", "paused")
    gateway.call("DELETE", f"/subscribers/{subscriber['id']}")
    job = gateway.finished(job["id"])
    assert (job["status"], job["subscribers"][0]["status"], endpoint.requests) == ("cancelled", "cancelled", [])


def test_a_secret_is_read_and_rotated(gateway, receiver):
    (subscriber,) = gateway.pipeline(receiver.endpoint())["subscribers"]
    path = f"/subscribers/{subscriber['id']}/secret"
    assert gateway.call("GET", path) == {"secret": subscriber["secret"], "oldSecretExpiresAt": None}
    rotated = gateway.call("POST", f"{path}/rotate")
    assert rotated["secret"] != subscriber["secret"]
    assert rotated["oldSecretExpiresAt"].endswith("Z")
    assert gateway.call("GET", path) == rotated


def test_a_job_lists_its_attempts_oldest_first(gateway, receiver):
    endpoint = receiver.endpoint(500, 204)
    job = gateway.finished(gateway.send(gateway.pipeline(endpoint, retry={"initialDelaySeconds": 0})))
    attempts = gateway.call("GET", f"/jobs/{job['id']}/deliveries")
    assert attempts == job["deliveries"]
    assert [(each["attempt"], each["success"], each["statusCode"], each["subscriberUrl"]) for each in attempts] == [
        (1, False, 500, endpoint.url),
        (2, True, 204, endpoint.url),
    ]


def test_jobs_are_filtered_and_paged_newest_first(gateway, receiver):
    actions = [action("filter", when="body.a"), action("validate", requiredFields=["b"])]
    pipeline = gateway.pipeline(receiver.endpoint(), actions=actions)
    bodies = [{}, {"a": 1}, {"a": 1, "b": 1}]
    jobs = [gateway.finished(gateway.send(pipeline, b, headers={"Idempotency-Key": str(b)})) for b in bodies]
    filtered, failed, completed = (job["id"] for job in jobs)

    def page(**query):
        answer = gateway.request("GET", "/jobs", params={"pipelineId": pipeline["id"], **query}).json()
        return [each["id"] for each in answer["data"]], answer["pagination"]

    pagination = {"limit": 2, "offset": 0, "total": 3, "hasMore": True, "nextCursor": failed}
    assert page(limit=2) == ([completed, failed], pagination)
    assert page(cursor=failed)[0] == page(offset=2)[0] == page(deliveryId="{}")[0] == [filtered]
    assert [page(status=job["status"])[0] for job in jobs] == [[filtered], [failed], [completed]]
    assert page(since=jobs[1]["createdAt"])[0] == [completed, failed]
    assert page(until=jobs[1]["createdAt"])[0] == [filtered]
