"""POST /pipelines/apply, declared source tokens, and how a list of subscribers is matched."""

import asyncio
import secrets
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import asyncpg
import pytest

from tests.harness.waiting import until
from tests.team.keys import new_key, refusal

URL, BROKER = "http://127.0.0.1:9/hook", "amqp://app:password@127.0.0.1:9/shop"


@pytest.fixture
def names():
    return [f"applied-{uuid.uuid4().hex}" for _ in range(3)]


def apply(client, *pipelines, headers=None, **options):
    return client.request("POST", "/pipelines/apply", {"pipelines": pipelines, **options}, headers=headers or {})


def outcomes(response):
    assert response.ok, response.text
    return response.json()["data"]["pipelines"]


def stored(gateway, name):
    return gateway.call("GET", f"/pipelines?q={name}")


@contextmanager
def holding(gateway, statement):
    """Yields a function that waits until a call is blocked by the statement's lock, and returns that call's backend."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(gateway.database_url))
        runner.run(connection.execute(f"begin; {statement}"))
        blocked = "select pid from pg_stat_activity where $1 = any(pg_blocking_pids(pid))"
        try:
            yield lambda: until(lambda: gateway.query(blocked, connection.get_server_pid()))[0][0]
            runner.run(connection.execute("commit"))
        finally:
            runner.run(connection.close())


def test_one_call_creates_updates_and_audits_as_single_calls_do(gateway, names):
    old = gateway.pipeline({"name": "crm", "url": URL, "headers": {"X-Key": "first-value"}}, name=names[0])
    same = gateway.pipeline(name=names[1])
    entry = {"name": "crm", "url": f"{URL}2", "headers": {"X-Key": "second-value"}}
    response = apply(gateway, {"name": names[0], "subscribers": [entry]}, {"name": names[1]}, {"name": names[2]})
    updated, unchanged, created = outcomes(response)
    assert [each["action"] for each in (updated, unchanged, created)] == ["update", "unchanged", "create"]
    (subscriber,) = updated["subscribers"]
    assert (subscriber["id"], subscriber["changedSecrets"]) == (old["subscribers"][0]["id"], ["headers.X-Key"])
    assert "-value" not in response.text
    assert stored(gateway, names[1])[0]["etag"] == same["etag"]
    audited = [(each["action"], each["target"]) for each in gateway.call("GET", "/audit?limit=3")]
    edits = [("pipeline.update", old["id"]), ("subscriber.update", subscriber["id"])]
    assert audited == [("pipeline.create", created["id"]), *edits]


def test_webhooks_pass_a_call_that_is_stuck_half_way_and_its_failure_leaves_nothing(gateway, names):
    old = gateway.pipeline(name=names[0])
    with ThreadPoolExecutor() as pool, holding(gateway, "lock audit_log in share mode") as blocked:
        call = pool.submit(apply, gateway, {"name": names[0], "retentionDays": 3}, {"name": names[1]})
        backend = blocked()
        assert gateway.post(old).status_code == 202
        gateway.query("select pg_terminate_backend($1)", backend)
        assert call.result().status_code == 503
    assert (stored(gateway, names[0])[0]["etag"], stored(gateway, names[1])) == (old["etag"], [])


def test_an_edit_between_the_plan_and_the_transaction_stops_the_whole_call(gateway, names):
    old = gateway.pipeline(name=names[0])
    edit = f"update pipelines set version = version + 1 where id = '{old['id']}'"
    with ThreadPoolExecutor() as pool:
        with holding(gateway, edit) as blocked:
            call = pool.submit(apply, gateway, {"name": names[1]}, {"name": names[0], "retentionDays": 3})
            blocked()
        assert refusal(call.result()) == (409, "changed_meanwhile")
    assert (stored(gateway, names[0])[0]["retentionDays"], stored(gateway, names[1])) == (None, [])


def test_calls_at_the_same_time_create_one_pipeline_of_a_name_and_one_of_a_token(gateway, names):
    body = {"name": names[1], "sourceToken": secrets.token_hex(16)}
    with ThreadPoolExecutor(8) as pool:
        applied = [pool.submit(apply, gateway, {"name": names[0]}) for _ in range(4)]
        posted = [pool.submit(gateway.request, "POST", "/pipelines", body) for _ in range(4)]
    assert {each.result().status_code for each in applied} <= {200, 409}
    assert sorted(each.result().status_code for each in posted) == [201, 400, 400, 400]
    assert len(stored(gateway, names[0])) == 1


@pytest.mark.parametrize("subscribers", [[], [{"url": URL, "disabled": True}]], ids=["deleted", "disabled"])
def test_a_backlog_is_counted_and_cancelled_only_if_the_call_allows_it(gateway, names, subscribers):
    old = gateway.pipeline({"url": URL, "paused": True}, name=names[0])
    jobs = [gateway.job_when(gateway.send(old), lambda job: job["status"] == "processing") for _ in range(2)]
    entries = {"name": names[1]}, {"name": names[0], "subscribers": subscribers}
    assert [each["backlog"] for each in outcomes(apply(gateway, *entries, dryRun=True))] == [0, 2]
    assert refusal(apply(gateway, *entries)) == (409, "has_backlog")
    assert stored(gateway, names[1]) == []
    assert outcomes(apply(gateway, *entries, cancelBacklog=True))[1]["subscribers"][0]["backlog"] == 2
    assert [gateway.finished(job["id"])["status"] for job in jobs] == ["cancelled"] * 2


def test_a_limited_key_changes_and_prunes_only_its_own_pipelines(gateway, names):
    kept, pruned, other = (gateway.pipeline(name=name) for name in names)
    client = new_key(gateway, "admin", kept, pruned)
    foreign, absent = (apply(client, {"name": name}) for name in (other["name"], "absent"))
    assert (foreign.status_code, foreign.text) == (403, absent.text)
    assert refusal(apply(client, {"name": names[0], "alerts": True})) == (403, "forbidden")
    gateway.call("POST", f"/pipelines/{other['id']}/token/rotate")
    assert "not available" in apply(client, {"name": names[0], "sourceToken": other["sourceToken"]}).text
    done = outcomes(apply(client, {"name": names[0]}, prune=True))
    assert [(each["id"], each["action"]) for each in done] == [(kept["id"], "unchanged"), (pruned["id"], "delete")]
    assert [len(stored(gateway, name)) for name in names] == [1, 0, 1]


def test_a_declared_token_takes_webhooks_and_is_refused_if_short_or_taken(gateway, names):
    token, later = str(uuid.uuid4()), secrets.token_urlsafe(24)
    pipeline = gateway.pipeline(name=names[0], sourceToken=f"{token}\n")
    assert (pipeline["sourceToken"], gateway.post(pipeline).status_code) == (token, 202)
    for bad, words in (("a" * 23, "24 to 128"), (f"{token}/x", "24 to 128"), (token, "not available")):
        response = gateway.request("POST", "/pipelines", {"name": names[1], "sourceToken": bad})
        assert (response.status_code, words in response.text) == (400, True)
        assert not any(each in response.text for each in (bad, names[0], pipeline["id"]))
    assert "pipelines[1].sourceToken" in apply(gateway, *({"name": n, "sourceToken": later} for n in names[1:])).text
    changed = gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"sourceToken": later})
    assert [gateway.post(each).status_code for each in (pipeline, changed)] == [404, 202]
    assert gateway.call("GET", "/audit?limit=1")[0]["changes"] == {"sourceToken": {"from": "***", "to": "***"}}


def test_a_declared_token_does_not_undo_a_rotation_but_may_move_to_another_pipeline(gateway, names):
    declared = {"name": names[0], "sourceToken": secrets.token_hex(16)}
    pipeline = gateway.pipeline(**declared)
    gateway.call("POST", f"/pipelines/{pipeline['id']}/token/rotate")
    assert "was replaced" in apply(gateway, declared).text
    assert gateway.post(pipeline).status_code == 404
    assert apply(gateway, declared | {"name": names[1]}).status_code == 200


def test_an_answer_that_is_sent_back_neither_copies_its_token_nor_undoes_a_rotation(gateway, names):
    read = gateway.call("GET", path := f"/pipelines/{gateway.pipeline(name=names[0])['id']}")
    assert gateway.call("POST", "/pipelines", read)["sourceToken"] != read["sourceToken"]
    rotated = gateway.call("POST", f"{path}/token/rotate")["sourceToken"]
    assert gateway.call("PATCH", path, read)["sourceToken"] == rotated
    edited = secrets.token_hex(16)
    assert gateway.call("PATCH", path, read | {"sourceToken": edited})["sourceToken"] == edited


@pytest.mark.parametrize(
    "entry",
    [lambda word: {"url": BROKER, "routingKey": word}, lambda word: {"pull": True, "eventTypes": [word]}],
    ids=["amqp", "pull"],
)
def test_an_earlier_entry_takes_no_subscriber_that_a_later_one_describes(gateway, entry):
    pipeline = gateway.pipeline(entry("a"), entry("b"))
    changed = gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"subscribers": [*map(entry, ["new", "b", "a"])]})
    assert changed["subscribers"][:2] == [each | {"secret": "***"} for each in pipeline["subscribers"]]


def test_a_new_list_of_subscribers_spares_a_temporary_one(gateway):
    pipeline = gateway.pipeline({"name": "laptop", "pull": True, "expiresAfterIdleSeconds": 600}, URL)
    for change in ({"subscribers": []}, {"subscriberUrls": [f"{URL}2"]}, {"subscribers": [{"pull": True}]}):
        kept, *others = gateway.call("PATCH", f"/pipelines/{pipeline['id']}", change)["subscribers"]
        assert (kept["id"], len(others)) == (pipeline["subscribers"][0]["id"], len(*change.values()))


def test_swapped_tokens_are_refused_with_the_name_of_each_holder(gateway, names):
    tokens = [gateway.pipeline(name=name)["sourceToken"] for name in names[:2]]
    response = apply(
        gateway, {"name": names[0], "sourceToken": tokens[1]}, {"name": names[1], "sourceToken": tokens[0]}
    )
    first, second = (each["message"] for each in response.json()["error"]["details"])
    assert (names[1] in first, names[0] in second) == (True, True)


@pytest.mark.parametrize(
    "entry",
    [lambda word: {"url": BROKER, "routingKey": word}, lambda word: {"pull": True, "eventTypes": [word]}],
    ids=["amqp", "pull"],
)
def test_a_new_subscriber_does_not_inherit_the_secret_and_backlog_of_a_dropped_one(gateway, names, entry):
    def applied(subscriber):
        return apply(gateway, {"name": names[0], "subscribers": [subscriber]}, dryRun=True)

    (old,) = gateway.pipeline({"name": "billing"} | entry("paid"), name=names[0])["subscribers"]
    other = {"name": "analytics"} | entry("viewed")
    assert refusal(response := applied(other)) == (400, "invalid_request")
    assert "pipelines[0].subscribers[0].name" in response.text
    for same in (other | {"id": old["id"]}, other | entry("paid"), other | {"name": "billing"}):
        assert [each["id"] for each in outcomes(applied(same))[0]["subscribers"]] == [old["id"]]
