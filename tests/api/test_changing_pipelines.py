import uuid

import pytest

A, B, C = (f"http://127.0.0.1:9/{name}" for name in "abc")
MASK = {"type": "mask", "config": {"fields": ["email"]}}
TRIM = {"type": "transform", "config": {"fields": ["name"], "trim": True}}


def patch(gateway, pipeline, change):
    response = gateway.request("PATCH", f"/pipelines/{pipeline['id']}", change)
    assert response.status_code == 200, response.text
    return response.json()


def read(gateway, pipeline):
    return gateway.call("GET", f"/pipelines/{pipeline['id']}")


def secret_of(gateway, subscriber):
    return gateway.call("GET", f"/subscribers/{subscriber['id']}/secret")["secret"]


@pytest.fixture
def guarded(gateway):
    """A pipeline with every kind of secret."""
    subscriber = {"url": "http://user:hunter2@127.0.0.1:9/a", "headers": {"X-Key": "hunter3"}}
    return gateway.pipeline(subscriber, source={"provider": "github", "secret": ["hunter4", "hunter5"]}, actions=[MASK])


def test_a_dry_creation_answers_like_a_real_one_and_stores_nothing(gateway):
    given = {"name": "dry", "actions": [MASK], "subscriberUrls": [A, B]}
    dry, real = (gateway.request("POST", "/pipelines", given | {"dryRun": flag}) for flag in (True, False))
    for response in (dry, real):
        pipeline = response.json()["pipeline"]
        assert (response.status_code, response.json()["changed"]) == (201, True)
        assert (pipeline["actions"], [each["url"] for each in pipeline["subscribers"]]) == ([MASK], [A, B])
    assert dry.json()["pipeline"].keys() == real.json()["pipeline"].keys()
    assert gateway.request("GET", f"/pipelines/{dry.json()['pipeline']['id']}").status_code == 404


def test_a_dry_change_shows_the_result_and_stores_nothing(gateway):
    before = read(gateway, gateway.pipeline(A))
    answer = patch(gateway, before, {"name": "other", "subscriberUrls": [B], "dryRun": True})
    assert (answer["changed"], answer["pipeline"]["name"]) == (True, "other")
    assert [each["url"] for each in answer["pipeline"]["subscribers"]] == [B]
    assert read(gateway, before) == before


def test_a_dry_change_is_checked_like_a_real_one(gateway):
    change = {"actionType": "mask", "dryRun": True}
    response = gateway.request("PATCH", f"/pipelines/{gateway.pipeline()['id']}", change)
    assert (response.status_code, response.json()["error"]["details"][0]["field"]) == (400, "actionConfig.fields")


@pytest.mark.parametrize("dry_run", [True, False])
def test_sending_back_what_was_read_changes_nothing(gateway, guarded, dry_run):
    before = read(gateway, guarded)
    assert "hunter" not in str(before)
    assert patch(gateway, guarded, before | {"dryRun": dry_run}) == {
        "success": True,
        "pipeline": before,
        "changed": False,
    }
    assert read(gateway, guarded) == before


def test_secrets_sent_back_hidden_survive_another_change(gateway, guarded):
    assert patch(gateway, guarded, read(gateway, guarded) | {"name": "renamed"})["changed"]
    ((stored,),) = gateway.query(
        "select p.settings::text || s.settings::text || s.secret from pipelines p "
        "join subscribers s on s.pipeline_id = p.id where p.id = $1",
        guarded["id"],
    )
    for secret in ("user:hunter2@", "hunter3", "hunter4", "hunter5", guarded["subscribers"][0]["secret"]):
        assert secret in stored


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({}, False),
        ({"source": {"provider": "github", "secret": ["hunter4", "hunter5"]}}, False),
        ({"source": {"provider": "github", "secret": ["hunter4", "other"]}}, True),
        ({"subscriberUrls": ["http://user:hunter2@127.0.0.1:9/a"]}, False),
        ({"subscriberUrls": ["http://user:other@127.0.0.1:9/a"]}, True),
        ({"subscribers": [{"url": "http://user:***@127.0.0.1:9/a", "headers": {"X-Key": "hunter3"}}]}, False),
        ({"subscribers": [{"url": "http://user:***@127.0.0.1:9/a", "headers": {"X-Key": "other"}}]}, True),
        ({"subscribers": [{"url": "http://user:***@127.0.0.1:9/a", "secret": "whsec_" + "A" * 32}]}, True),
    ],
)
def test_whether_something_changed_takes_secrets_into_account(gateway, guarded, change, changed):
    assert patch(gateway, guarded, change | {"dryRun": True})["changed"] is changed
    answer = patch(gateway, guarded, change)
    assert (answer["changed"], answer["pipeline"]["updatedAt"] != guarded["updatedAt"]) == (changed, changed)


def test_one_and_true_are_different_values_in_a_config(gateway):
    pipeline = gateway.pipeline(actionType="enrich", actionConfig={"set": {"a": 1}})
    assert patch(gateway, pipeline, {"actionConfig": {"set": {"a": True}}})["changed"]
    assert read(gateway, pipeline)["actionConfig"]["set"]["a"] is True


def test_a_url_that_stays_keeps_its_id_secret_and_settings(gateway):
    pipeline = gateway.pipeline({"url": A, "timeoutSeconds": 3}, B)
    first, second = pipeline["subscribers"]
    kept, added = patch(gateway, pipeline, {"subscriberUrls": [C, A]})["pipeline"]["subscribers"]
    assert (kept["id"], kept["timeoutSeconds"], secret_of(gateway, kept)) == (first["id"], 3, first["secret"])
    assert (added["url"], added["secret"]) == (C, secret_of(gateway, added))
    assert gateway.request("GET", f"/subscribers/{second['id']}").status_code == 404


def test_an_entry_with_an_id_moves_that_subscriber_to_its_url(gateway):
    pipeline = gateway.pipeline(A)
    entry = {"id": pipeline["subscribers"][0]["id"], "url": B}
    (moved,) = patch(gateway, pipeline, {"subscribers": [entry]})["pipeline"]["subscribers"]
    assert {"id": moved["id"], "url": moved["url"]} == entry
    response = gateway.request("PATCH", f"/pipelines/{pipeline['id']}", {"subscribers": [entry, entry]})
    assert response.json()["error"]["message"] == "subscribers[1].id: is repeated"


def test_an_unknown_id_is_ignored_and_the_url_decides(gateway):
    pipeline, other = gateway.pipeline(A), read(gateway, gateway.pipeline(B))
    entries = [{"id": str(uuid.uuid4()), "url": A}, {"id": other["subscribers"][0]["id"], "url": C}]
    kept, added = patch(gateway, pipeline, {"subscribers": entries})["pipeline"]["subscribers"]
    assert (kept["id"], added["url"]) == (pipeline["subscribers"][0]["id"], C)
    assert read(gateway, other) == other
    assert not patch(gateway, pipeline, {"subscribers": entries})["changed"]


@pytest.mark.parametrize(
    ("change", "actions"),
    [
        ({"name": "other"}, [MASK]),
        ({"actionType": "mask"}, [MASK]),
        ({"actionConfig": {"fields": ["a"]}}, [{"type": "mask", "config": {"fields": ["a"]}}]),
        ({"actionType": "transform", "actionConfig": TRIM["config"]}, [TRIM]),
        ({"actionType": None}, []),
        ({"actions": []}, []),
        ({"actions": [MASK, TRIM], "actionType": "mask", "actionConfig": MASK["config"]}, [MASK, TRIM]),
        ({"actions": [MASK], "actionType": "transform", "actionConfig": TRIM["config"]}, [TRIM]),
    ],
)
def test_actions_are_changed_in_whichever_form_differs(gateway, change, actions):
    assert patch(gateway, gateway.pipeline(actions=[MASK]), change)["pipeline"]["actions"] == actions


def test_an_empty_config_replaces_the_stored_one(gateway):
    pipeline = gateway.pipeline(actionType="enrich", actionConfig={"addTimestamp": True})
    assert patch(gateway, pipeline, {"actionConfig": {}})["pipeline"]["actionConfig"] == {}


def test_null_removes_a_source_and_a_retry_setting(gateway):
    pipeline = gateway.pipeline(source={"provider": "github", "secret": "s"}, retry={"maxAttempts": 2})
    changed = patch(gateway, pipeline, {"source": None, "retry": None})["pipeline"]
    assert (changed["source"], changed["retry"]) == (None, None)


def test_a_hidden_password_does_not_follow_its_url_to_another_host(gateway, guarded):
    path = f"/subscribers/{guarded['subscribers'][0]['id']}"
    assert gateway.call("PATCH", path, {"url": "http://user:***@127.0.0.1:9/b"})["url"].endswith("/b")
    response = gateway.request("PATCH", path, {"url": "http://user:***@127.0.0.2:9/b"})
    assert (
        response.json()["error"]["message"]
        == "url: holds ***, but nothing is stored for that part and host; send the whole URL"
    )
