import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from shared.ids import first_id_at
from tests.harness.gateway import QUICK
from tests.harness.receiver import after
from tests.harness.services import manage
from tests.harness.waiting import until


def test_retention_deletes_all_of_a_finished_job_and_nothing_of_an_unfinished_one(new_gateway, receiver):
    gateway = new_gateway(retention_days=1 / 86_400)
    paused = receiver.endpoint()
    waiting = gateway.pipeline({"url": paused.url, "paused": True})
    kept = gateway.send_many(waiting, [{}] * 600)
    enrich = {"actionType": "enrich", "actionConfig": {"addRequestId": True}, "retry": {"maxAttempts": 1}}
    expiring = gateway.send_many(gateway.pipeline(receiver.endpoint(), receiver.endpoint(400), **enrich), [{}] * 600)
    until(lambda: gateway.count("jobs") == 600)
    assert gateway.request("GET", f"/jobs/{expiring[0]}").status_code == 404
    assert [gateway.count(table) for table in ("payloads", "results", "attempts", "undelivered")] == [600, 0, 0, 0]
    gateway.change_subscriber(waiting["subscribers"][0], paused=False)
    until(lambda: gateway.count("jobs") == 0)
    assert sorted(paused.delivered_ids()) == sorted(kept)
    assert gateway.errors() == []


def test_retention_counts_from_when_a_job_ended(new_gateway, receiver):
    gateway = new_gateway(roles=["ingest", "notifier"])
    pipeline = gateway.pipeline(receiver.endpoint())
    long_ago = first_id_at(datetime.now(UTC) - timedelta(days=40))[:-1]
    for number, table, columns, values in [
        (1, "attempts", "attempted_at, attempt, duration_ms, url", "now() - interval '39 days', 1, 1, ''"),
        (2, "attempts", "attempted_at, attempt, duration_ms, url", "now() - interval '1 day', 1, 1, ''"),
        (3, "undelivered", "pipeline_id, status", "$2, 'cancelled'"),
    ]:
        ids = (f"{long_ago}{number}", pipeline["id"])
        gateway.query("insert into jobs (id, pipeline_id, size_bytes) values ($1, $2, 0)", *ids)
        gateway.query(f"insert into {table} (job_id, subscriber_id, {columns}) values ($1, $2, {values})", *ids)
    gateway.add("splitter")
    until(lambda: gateway.count("jobs") < 3)
    assert [str(row[0])[-1] for row in gateway.query("select id from jobs order by id")] == ["2", "3"]


def test_a_deleted_pipeline_goes_with_its_secrets_once_its_jobs_have_expired(new_gateway, receiver):
    gateway = new_gateway(retention_days=10 / 86_400)
    with_job, without = gateway.pipeline(receiver.endpoint()), gateway.pipeline(receiver.endpoint())
    job_id = gateway.finished(gateway.send(with_job))["id"]
    for pipeline in (with_job, without):
        gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    gateway.query("update pipelines set deleted_at = now() - interval '61 minutes'")
    gateway.query(
        "update subscribers set deleted_at = now() - interval '61 minutes' where pipeline_id = $1", without["id"]
    )
    until(lambda: gateway.count("pipelines") == 1)
    assert gateway.count("subscribers") == 1
    assert gateway.job(job_id)["subscribers"][0]["status"] == "succeeded"


def test_alerts_name_their_subscribers_are_grouped_and_do_not_loop(new_gateway, receiver):
    gateway = new_gateway(timing=replace(QUICK, shortest_probe_interval_s=0.5, longest_probe_interval_s=0.5))
    once, operator = {"maxAttempts": 1}, receiver.endpoint()
    # The alerts also go round into a second pipeline, whose own deliveries fail.
    relay = gateway.pipeline(relay_end := receiver.endpoint(400), retry=once)
    gateway.pipeline(operator, receiver.endpoint(400), relay["sourceUrl"], alerts=True, retry=once)
    failing, gone, flapping = receiver.endpoint(400), receiver.endpoint(410), receiver.endpoint(503)
    # A sender's own Fanpost-Alert header silences nothing.
    posing = {"Fanpost-Alert": "delivery.failed", "Webhook-Id": str(uuid.uuid4())}
    gateway.send_many(gateway.pipeline({"url": failing.url, "name": "failing"}, retry=once), [{}] * 20, headers=posing)
    gateway.send(gateway.pipeline({"url": gone.url, "name": "gone"}), headers=posing)
    gateway.send_many(gateway.pipeline({"url": flapping.url, "name": "flapping"}), [{}] * 60, headers=posing)

    def events():
        return {request.json["type"]: request.json for request in operator.requests}

    until(lambda: "subscriber.down" in events())
    flapping.answers = [200]
    operator.wait(4, 40)
    named = {kind: {each["name"]: each for each in event["subscribers"]} for kind, event in events().items()}
    assert list(named["subscriber.down"]) == list(named["subscriber.recovered"]) == ["flapping"]
    assert events()["subscriber.down"]["text"] == f"Down: flapping (127.0.0.1:{receiver.port})"
    assert named["subscriber.disabled"]["gone"]["cause"] == "HTTP 410 Gone"
    assert named["delivery.failed"]["failing"]["count"] > 1
    relay_end.wait(4)
    gateway.settled(relay)
    unsent = gateway.query("select display_url from alerts join subscribers s on s.id = subscriber_id")
    assert {row[0] for row in unsent} <= {failing.url, gone.url}
    assert len(operator.requests) == 4


def test_sigterm_finishes_what_is_in_flight_and_causes_no_duplicate(new_gateway, receiver):
    gateway = new_gateway()
    endpoint = receiver.endpoint(after(0.5))
    pipeline = gateway.pipeline(endpoint)
    job_ids = gateway.send_many(pipeline, [{}] * 300)
    until(lambda: endpoint.open)
    for name in ("notifier", "splitter", "ingest"):
        gateway.role(name).stop()
    assert 0 < gateway.count("attempts") == len(endpoint.requests) < 300
    assert (gateway.count("open_deliveries where state = 'sending'"), gateway.count("replicas")) == (0, 0)
    for role in gateway.roles:
        role.start()
    gateway.role("ingest").wait_ready()
    gateway.settled(pipeline)
    assert sorted(request.job_id for request in endpoint.requests) == sorted(job_ids)
    assert gateway.errors() == []


def test_the_broker_shows_quorum_queues_and_connections_named_after_their_roles(services, gateway):
    virtual_host = gateway.amqp_url.rpartition("/")[2]
    queues = {queue["name"]: queue for queue in manage(services.rabbitmq, "GET", f"queues/{virtual_host}")}
    assert {"jobs", "notifications", "dead", "retry.1s", "retry.2s"} <= set(queues)
    assert {(queue["type"], queue["durable"]) for queue in queues.values()} == {("quorum", True)}
    assert queues["retry.2s"]["arguments"]["x-dead-letter-routing-key"] == "notifications"

    def roles():
        connections = manage(services.rabbitmq, "GET", f"vhosts/{virtual_host}/connections")
        return {each["client_properties"].get("connection_name", "- -").split()[1] for each in connections} - {"-"}

    until(lambda: roles() == {"ingest", "splitter", "notifier"})


def test_the_overview_counts_traffic_and_groups_trouble_by_cause(new_gateway, receiver):
    gateway = new_gateway()
    paused = {"url": receiver.endpoint().url, "paused": True}
    pipeline = gateway.pipeline(receiver.endpoint(), receiver.endpoint(410), receiver.endpoint(410), paused)
    job_id = gateway.send(pipeline)

    def counted():
        overview = gateway.call("GET", "/overview")
        total, backlog = overview["total"], overview["backlog"]
        return (total["accepted"], total["delivered"], total["failed"], backlog["held"]) == (1, 1, 2, 1) and overview

    overview = until(counted)
    assert overview["total"]["latencyP50Ms"] > 0
    assert overview["backlog"]["oldestJobId"] == job_id
    assert [replica["role"] for replica in overview["replicas"]] == ["ingest", "notifier", "splitter"]
    trouble = [(group["status"], group["cause"], group["count"]) for group in overview["trouble"]]
    assert trouble == [("disabled", "HTTP 410 Gone", 2), ("paused", None, 1)]
