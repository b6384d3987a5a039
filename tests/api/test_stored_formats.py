"""Rows that another release wrote are read, and a row that cannot be read harms only what it belongs to."""

import json

from tests.actions.running import MASKED, mask

ONCE = {"maxAttempts": 1}


def edit(gateway, table, id_, change):
    """Rewrites a row's settings, as a replica of another release would."""
    settings = json.loads(gateway.query(f"select settings from {table} where id = $1", id_)[0][0])
    change(settings)
    gateway.query(f"update {table} set settings = $2, version = version + 1 where id = $1", id_, json.dumps(settings))
    return settings


def test_fields_of_a_later_release_are_ignored_and_kept(gateway, receiver):
    def add_later_fields(settings):
        settings["later"] = settings["retry"]["later"] = 1
        for action in settings.get("actions", []):
            action["config"]["later"] = 1

    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "retry": ONCE}, actions=[mask("a")], retry=ONCE)
    for table, id_ in (("subscribers", pipeline["subscribers"][0]["id"]), ("pipelines", pipeline["id"])):
        edit(gateway, table, id_, add_later_fields)
        assert gateway.call("PATCH", f"/{table}/{id_}", {"name": "renamed"})["settingsError"] is None
        stored = edit(gateway, table, id_, lambda _: None)
        assert (stored["name"], stored["later"], stored["retry"]["later"]) == ("renamed", 1, 1)
    gateway.send(pipeline, {"a": 1})
    assert endpoint.one().json == {"a": MASKED}


def test_messages_of_a_later_release_are_read(new_gateway, receiver):
    gateway, endpoint = new_gateway(roles=["ingest", "splitter"]), receiver.endpoint()
    pipeline = gateway.pipeline(endpoint)
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])["id"]
    gateway.role("splitter").stop()
    gateway.broker(lambda channel: channel.queue_purge("notifications"))
    message = {"jobId": job_id, "subscriberId": pipeline["subscribers"][0]["id"], "ticket": 0, "later": [1]}
    gateway.broker(lambda channel: channel.basic_publish(json.dumps(message).encode(), routing_key="notifications"))
    gateway.add("notifier")
    assert endpoint.one().job_id == job_id


def test_an_unreadable_subscriber_fails_only_its_own_deliveries_and_can_be_deleted(gateway, receiver):
    broken, sibling = receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline({"url": broken.url, "paused": True}, sibling)
    id_ = pipeline["subscribers"][0]["id"]
    waiting = gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])["id"]
    edit(gateway, "subscribers", id_, lambda settings: settings.update(timeoutSeconds="hunter2"))
    gateway.query("update subscribers set paused = false where id = $1", id_)
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"retry": ONCE})
    for job in map(gateway.finished, (waiting, gateway.send(pipeline))):
        assert [each["status"] for each in job["subscribers"]] == ["failed", "succeeded"]
        assert "stored settings cannot be read (timeoutSeconds: " in job["error"]
    shown = gateway.request("GET", f"/pipelines/{pipeline['id']}").text
    assert ("cannot be read" in shown, "hunter2" in shown, broken.requests) == (True, False, [])
    assert gateway.request("PATCH", f"/subscribers/{id_}", {"paused": True}).status_code == 409
    gateway.call("DELETE", f"/subscribers/{id_}")
    assert gateway.finished(gateway.send(pipeline))["status"] == "completed"


def test_an_unreadable_pipeline_fails_only_its_own_jobs_and_can_be_deleted(new_gateway, receiver):
    gateway, endpoint = new_gateway(roles=["ingest", "notifier"]), receiver.endpoint()
    broken, healthy = gateway.pipeline(endpoint, actions=[mask("a")]), gateway.pipeline(endpoint)
    broken_id, healthy_id = gateway.send(broken, {"a": "hunter2"}), gateway.send(healthy)
    edit(gateway, "pipelines", broken["id"], lambda settings: settings["actions"][0].update(config={"fields": 1}))
    gateway.add("splitter")
    assert gateway.finished(healthy_id)["status"] == "completed"
    job = gateway.finished(broken_id)
    assert (job["status"], job["payloadEncoding"], "cannot be read" in job["error"]) == ("failed", "withheld", True)
    assert gateway.post(broken).json()["error"]["code"] == "settings_unreadable"
    assert [bool(each["settingsError"]) for each in gateway.call("GET", "/pipelines")] == [False, True]
    assert gateway.request("PATCH", f"/pipelines/{broken['id']}", {"name": "n"}).status_code == 409
    gateway.call("DELETE", f"/pipelines/{broken['id']}")
    assert "hunter2" not in gateway.request("GET", f"/jobs/{broken_id}").text
    assert (endpoint.delivered_ids(), gateway.ready_in("dead"), gateway.errors()) == ([healthy_id], 0, [])
