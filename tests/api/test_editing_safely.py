"""Edits lose nothing that someone else saved, and move no secret to where it was not meant to go."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import asyncpg
import psutil
import pytest
from standardwebhooks import Webhook

from tests.harness.background import run
from tests.harness.gateway import QUICK
from tests.harness.receiver import Receiver
from tests.harness.waiting import until

URL = "http://127.0.0.1:9/hooks"
CONNECTIONS = "pg_stat_activity where datname = current_database() and application_name like 'fanpost%'"
LOCKING_A_PIPELINE = "wait_event_type = 'Lock' and query like '%lock_pipeline%'"
BROKER = "amqp://user:password@broker.invalid/shop"
TOKENS = [f"{URL}/x7Kq92LmZp0aVb3{digit}?sig=s{digit}" for digit in "12"]


def patch(gateway, path, change, **headers):
    return gateway.request("PATCH", path, change, headers=headers)


@pytest.mark.parametrize("things", ["pipelines", "subscribers"])
def test_a_change_that_rests_on_a_stale_read_is_refused(gateway, things):
    pipeline = gateway.pipeline(URL)
    path = f"/{things}/{(pipeline if things == 'pipelines' else pipeline['subscribers'][0])['id']}"
    etag = gateway.request("GET", path).headers["ETag"]
    first = patch(gateway, path, {"name": "first"}, **{"If-Match": f"W/{etag}"})
    second = patch(gateway, path, {"name": "second"}, **{"If-Match": etag})
    assert (first.status_code, second.status_code, second.json()["error"]["code"]) == (200, 412, "changed_meanwhile")
    assert gateway.request("DELETE", path, headers={"If-Match": etag}).status_code == 412
    stored = gateway.call("GET", path)
    assert (stored["name"], stored["etag"]) == ("first", first.headers["ETag"])


def test_a_subscribers_etag_outlasts_changes_to_its_pipeline(gateway):
    pipeline = gateway.pipeline(URL)
    change = {"retry": {"maxAttempts": 2}, "actionType": "mask", "actionConfig": {"fields": ["a"]}}
    assert (
        gateway.call("PATCH", f"/pipelines/{pipeline['id']}", change)["subscribers"][0]["etag"]
        == pipeline["subscribers"][0]["etag"]
    )


@pytest.mark.parametrize("headers", [{}, {"headers": {"Authorization": "***"}}])
def test_a_hidden_header_does_not_follow_its_subscriber_to_another_host(gateway, receiver, headers):
    elsewhere = Receiver()
    moved = elsewhere.endpoint()
    pipeline = gateway.pipeline({"url": receiver.endpoint().url, "headers": {"Authorization": "Bearer a"}})
    (subscriber,) = pipeline["subscribers"]
    for path, change in [
        (f"/subscribers/{subscriber['id']}", {"url": moved.url, **headers}),
        (f"/pipelines/{pipeline['id']}", {"subscribers": [{"id": subscriber["id"], "url": moved.url, **headers}]}),
    ]:
        assert "headers.Authorization: was saved for another host" in patch(gateway, path, change).text
    assert gateway.change_subscriber(subscriber, url=receiver.endpoint().url, **headers)["headers"]
    gateway.change_subscriber(subscriber, url=moved.url, headers={"Authorization": "Bearer b"})
    gateway.send(pipeline)
    assert moved.one().headers["authorization"] == "Bearer b"
    elsewhere.close()


def test_display_urls_sent_back_keep_what_is_stored_and_are_never_guessed_between(gateway):
    pipeline = gateway.pipeline({"url": TOKENS[0], "name": "a"}, TOKENS[1])
    path, shown = f"/pipelines/{pipeline['id']}", pipeline["subscribers"][0]["displayUrl"]
    assert ([each["url"] for each in pipeline["subscribers"]], shown) == (TOKENS, f"{URL}/***?sig=***")
    assert (
        patch(gateway, path, {"subscribers": [{"url": shown}, {"url": shown, "name": "a"}]}).json()["changed"] is False
    )
    assert "fits several subscribers" in patch(gateway, path, {"subscriberUrls": [shown]}).text


def test_a_name_is_unique_in_its_pipeline_and_lets_the_url_change(gateway):
    pipeline = gateway.pipeline({"url": TOKENS[0], "name": "a"})
    assert (
        gateway.request("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": URL, "name": "a"}).status_code
        == 400
    )
    changed = gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"subscribers": [{"url": URL, "name": "a"}]})
    assert (changed["subscribers"][0]["id"], changed["subscribers"][0]["url"]) == (
        pipeline["subscribers"][0]["id"],
        URL,
    )


def test_a_restored_secret_cannot_take_a_url_past_its_limit(gateway):
    (subscriber,) = gateway.pipeline(f"http://u:{'p' * 4500}@127.0.0.1:9/")["subscribers"]
    response = patch(gateway, f"/subscribers/{subscriber['id']}", {"url": subscriber["url"] + "a/" * 2250})
    assert response.status_code == 400


def test_every_earlier_secret_signs_until_it_expires_or_is_revoked(gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint())
    path = f"/subscribers/{pipeline['subscribers'][0]['id']}/secret/rotate"
    secrets = [pipeline["subscribers"][0]["secret"], *(gateway.call("POST", path)["secret"] for _ in range(2))]
    gateway.finished(gateway.send(pipeline))
    assert [Webhook(secret).verify(endpoint.one().body, endpoint.one().headers) for secret in secrets] == [{}] * 3
    assert gateway.request("POST", path, {"revoke": True}).status_code == 400
    assert gateway.call("POST", path, {"revokeOld": True})["oldSecretExpiresAt"] is None
    gateway.send(pipeline)
    assert len(endpoint.wait(2)[1].headers["webhook-signature"].split()) == 1


def test_metas_verify_token_is_generated_shown_once_and_kept(gateway):
    source = {"provider": "meta", "secret": "app-secret"}
    pipeline = gateway.pipeline(source=source)
    again = patch(gateway, f"/pipelines/{pipeline['id']}", {"source": source}).json()
    assert (again["changed"], again["pipeline"]["source"]["verifyToken"]) == (False, "***")
    suffix = "?hub.mode=subscribe&hub.challenge=c&hub.verify_token="
    tokens = (pipeline["source"]["verifyToken"], "app-secret")
    assert [gateway.post(pipeline, method="GET", suffix=suffix + each).status_code for each in tokens] == [200, 403]


def test_settings_from_before_a_restore_are_not_served_from_a_cache(gateway, receiver):
    first, second = receiver.endpoint(), receiver.endpoint()
    pipeline = gateway.pipeline(first)
    (subscriber,) = pipeline["subscribers"]
    (backup,) = gateway.query("select version, settings from subscribers where id = $1", subscriber["id"])
    gateway.change_subscriber(subscriber, url=second.url)
    gateway.finished(gateway.send(pipeline))
    gateway.query("update subscribers set version = $2, settings = $3 where id = $1", subscriber["id"], *backup)
    gateway.finished(gateway.send(pipeline))
    assert (len(first.requests), len(second.requests)) == (1, 1)


def test_a_410_from_a_url_that_differed_only_in_its_token_does_not_disable_the_new_one(gateway, receiver):
    async def replaced_meanwhile(_):
        await asyncio.to_thread(gateway.change_subscriber, pipeline["subscribers"][0], url=f"{endpoint.url}?t=new")
        return 410

    endpoint = receiver.endpoint(replaced_meanwhile, 200)
    pipeline = gateway.pipeline(f"{endpoint.url}?t=old")
    gateway.finished(gateway.send(pipeline))
    assert gateway.finished(gateway.send(pipeline))["status"] == "completed"


def test_a_call_that_postgresql_ends_for_a_deadlock_is_made_again(gateway):
    """The call locks the pipeline and then waits for the subscriber. It has waited longest, so it is the victim."""
    pipeline, other = gateway.pipeline("http://127.0.0.1:9/hook"), run(asyncpg.connect(gateway.database_url))
    subscriber = pipeline["subscribers"][0]
    run(other.execute("begin; set local deadlock_timeout = '1min'"))
    run(other.execute("select from subscribers where id = $1 for update", subscriber["id"]))
    with ThreadPoolExecutor() as pool:
        changing = pool.submit(gateway.change_subscriber, subscriber, name="renamed")
        # PostgreSQL looks for a deadlock only once, a second into the wait, so the server itself closes the cycle.
        close_cycle = f"""do $$ begin
            while not exists (select from pg_locks where not granted and pg_backend_pid() = any(pg_blocking_pids(pid)))
            loop perform pg_sleep(0.01); end loop;
            perform from pipelines where id = '{pipeline["id"]}' for update;
        end $$"""
        run(other.execute(close_cycle), timeout_s=30)
        run(other.close())
        assert changing.result()["name"] == "renamed"


def test_a_change_and_a_search_may_work_for_long_between_two_statements(new_gateway):
    """Frozen processes stand in for ones that check 10,000 subscribers, or read a large body, on a busy machine."""
    gateway = new_gateway(roles=["ingest"], action_timeout_seconds=60)
    job_id = gateway.send(pipeline := gateway.pipeline(), {"text": "needle", "more": "x" * 2**17})
    gateway.call("GET", "/jobs?q=needle")  # Starts the process that reads large bodies.
    (worker,) = (ingest := psutil.Process(gateway.role("ingest").process.pid)).children()
    idle = f"{CONNECTIONS} and state = 'idle in transaction' and state_change < now() - interval"
    with ThreadPoolExecutor() as pool:
        try:
            worker.suspend()
            searching = pool.submit(gateway.call, "GET", "/jobs?q=needle")
            until(lambda: gateway.count(f"{idle} '1 s'"))
            with gateway.holding("select from pipelines for update"):
                changing = pool.submit(patch, gateway, f"/pipelines/{pipeline['id']}", {"name": "renamed"})
                until(lambda: gateway.count(f"{CONNECTIONS} and {LOCKING_A_PIPELINE}"))
                ingest.suspend()
            until(lambda: gateway.count(f"{idle} '5.2 s'") == 2, 20, "two transactions past the usual limit", 0.2)
        finally:
            ingest.resume()
            worker.resume()
        assert (changing.result().status_code, [job["id"] for job in searching.result()]) == (200, [job_id])


def test_a_change_loses_its_locks_once_its_ingest_counts_as_dead(new_gateway):
    gateway = new_gateway(roles=["ingest", "splitter"], timing=replace(QUICK, replica_timeout_s=3))
    pipeline, ingest = gateway.pipeline(), psutil.Process(gateway.role("ingest").process.pid)
    with ThreadPoolExecutor() as pool:
        try:
            with gateway.holding("select from pipelines for update"):
                changing = pool.submit(patch, gateway, f"/pipelines/{pipeline['id']}", {"name": "renamed"})
                until(lambda: gateway.count(f"{CONNECTIONS} and {LOCKING_A_PIPELINE}"))
                ingest.suspend()
            until(lambda: "abandoned transaction ended" in gateway.logs(), 30)
            gateway.query("select from pipelines for update")
        finally:
            ingest.resume()
        assert changing.result().status_code == 503
    assert gateway.call("GET", f"/pipelines/{pipeline['id']}")["name"] == pipeline["name"]


@pytest.mark.parametrize(
    ("dropped", "added"),
    [
        ({"pull": True, "eventTypes": ["invoice.*"]}, {"pull": True, "eventTypes": ["order.*"]}),
        ({"url": BROKER, "routingKey": "invoices"}, {"url": BROKER, "routingKey": "orders"}),
    ],
)
def test_a_new_entry_in_a_list_does_not_inherit_the_secret_and_backlog_of_a_dropped_one(gateway, dropped, added):
    pipeline = gateway.pipeline(dropped | {"name": "billing"})
    path, id_ = f"/pipelines/{pipeline['id']}", pipeline["subscribers"][0]["id"]
    error = patch(gateway, path, {"subscribers": [added | {"name": "shop"}]}).json()["error"]
    assert error["message"].startswith("subscribers[0].name: would take over the secret and backlog of 'billing'")
    for entry in (dropped | {"name": "renamed"}, added | {"name": "shop", "id": id_}):
        assert [each["id"] for each in gateway.call("PATCH", path, {"subscribers": [entry]})["subscribers"]] == [id_]
