"""Commands that read, change and write."""

import hmac
import json
import re

import pytest
from standardwebhooks import Webhook


@pytest.mark.parametrize(
    "command",
    [
        "pipelines update {pipeline} --set retry.maxDelaySeconds=5",
        "pipelines delete {pipeline} --yes",
        "subscribers update {subscriber} --header X-A:1",
        "subscribers delete {subscriber} --yes",
        "apply pipelines.yaml",
    ],
)
def test_a_change_that_someone_made_meanwhile_is_kept_and_explained(fanpost, gateway, receiver, relay, name, command):
    pipeline, theirs = gateway.pipeline(receiver.url, name=name), []
    (subscriber,), path = pipeline["subscribers"], f"/pipelines/{pipeline['id']}"

    def change():
        gateway.change_subscriber(subscriber, headers={"X-Theirs": "1"})
        theirs.append(gateway.call("GET", path))

    relay.before_write = change
    (fanpost.directory / "pipelines.yaml").write_text(f"pipelines:\n- name: {name}")
    error = fanpost.error(*command.format(pipeline=name, subscriber=subscriber["id"]).split())
    assert "Someone else changed this" in error
    assert theirs == [gateway.call("GET", path)]


def test_only_what_changes_is_sent(fanpost, gateway, receiver, relay, name):
    source, subscriber = {"provider": "github", "secret": "a-secret"}, {"url": receiver.url, "headers": {"X-A": "1"}}
    pipeline = gateway.pipeline(subscriber, name=name, source=source, actionType="enrich", retry={"maxAttempts": 3})
    (fanpost.directory / "pipelines.yaml").write_text(f"""
pipelines:
  - name: {name}
    source: {json.dumps(source)}
    actionType: enrich
    retry: {{maxAttempts: 3}}
    forwardHeaders: [X-Trace]
    subscribers: [{json.dumps(subscriber)}]
""")
    fanpost("apply", "pipelines.yaml")
    fanpost("pipelines", "update", name, "--name", f"{name}-2")
    fanpost("subscribers", "update", pipeline["subscribers"][0]["id"], "--max-concurrency", "2")
    assert list(gateway.call("GET", "/audit?limit=3")[-1]["changes"]) == ["forwardHeaders"]
    assert relay.writes[1:] == [{"name": f"{name}-2"}, {"maxConcurrency": 2}]


def test_a_header_is_replaced_in_any_letter_case_and_removed_with_null(fanpost, gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "headers": {"X-A": "1", "X-B": "2", "X-C": "3"}})
    fanpost("subscribers", "update", endpoint.url, "-H", "x-a: new", "--set", "headers.x-b=null")
    gateway.send(pipeline)
    assert [endpoint.one().headers.get(name) for name in ("x-a", "x-b", "x-c")] == ["new", None, "3"]


def test_source_secrets_are_added_and_removed_one_by_one(fanpost, gateway, name):
    pipeline = fanpost.json("pipelines", "create", name, "--provider", "github", "--secret", "one")

    def accepted():
        signatures = {each: hmac.digest(each.encode(), b"{}", "sha256").hex() for each in ("one", "two", "3")}
        headers = {each: {"X-Hub-Signature-256": f"sha256={signature}"} for each, signature in signatures.items()}
        return [each for each in headers if gateway.post(pipeline, headers=headers[each]).ok]

    assert "#1, #2, #3\n" in fanpost("pipelines", "update", name, "--add-secret", "two", "--add-secret", "3")
    assert accepted() == ["one", "two", "3"]
    fanpost("pipelines", "update", name, "--remove-secret", "2")
    assert accepted() == ["one", "3"]
    assert "no secret #3" in fanpost.error("pipelines", "update", name, "--remove-secret", "3")
    fanpost("pipelines", "update", name, "--remove-secret", "1")
    assert "needs a secret" in fanpost.error("pipelines", "update", name, "--remove-secret", "1")
    assert accepted() == ["3"]
    assert "--provider" in fanpost.error("pipelines", "update", gateway.pipeline()["id"], "--add-secret", "one")


def test_a_generated_verify_token_is_printed_once_and_outlives_a_new_secret(fanpost, gateway, name):
    created = fanpost("pipelines", "create", name, "--provider", "meta", "--secret", "one")
    token = re.search(r"Verify token +(\S+)", created)[1]
    assert "Verify token" not in fanpost("pipelines", "update", name, "--add-secret", "two")
    query = f"?hub.mode=subscribe&hub.challenge=7&hub.verify_token={token}"
    assert gateway.post(fanpost.json("pipelines", "show", name), b"", suffix=query, method="GET").text == "7"
    assert fanpost.json("pipelines", "update", name, "--provider", "github")["source"]["provider"] == "github"


def test_a_rotation_ends_earlier_secrets_only_when_told(fanpost, gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint())
    fanpost("subscribers", "rotate-secret", endpoint.url)
    gateway.finished(gateway.send(pipeline))
    secret = fanpost("subscribers", "rotate-secret", endpoint.url, "--revoke-old").strip()
    gateway.send(pipeline)
    requests = endpoint.wait(2)
    assert [len(each.headers["webhook-signature"].split()) for each in requests] == [2, 1]
    assert Webhook(secret).verify(requests[1].body, requests[1].headers) == {}


def test_a_source_secret_comes_from_a_file_or_standard_input(fanpost, gateway, name, tmp_path):
    (tmp_path / "github.secret").write_text("first-secret\n")
    pipeline = fanpost.json("pipelines", "create", name, "--provider", "github", "--secret", "@github.secret")
    fanpost("pipelines", "update", name, "--add-secret", "-", stdin="second-secret\n")
    for secret in (b"first-secret", b"second-secret"):
        signature = "sha256=" + hmac.digest(secret, b"{}", "sha256").hex()
        assert gateway.post(pipeline, headers={"X-Hub-Signature-256": signature}).status_code == 202


@pytest.mark.parametrize(
    "command",
    [
        ("pipelines", "update", "NAME", "--to", "pull"),
        ("pipelines", "update", "NAME", "--set", "subscribers=[]"),
        ("subscribers", "update", "NAME", "--set", "disabled=true"),
    ],
)
def test_an_update_asks_before_it_cancels_a_backlog(fanpost, gateway, receiver, name, command):
    pipeline = gateway.pipeline({"name": name, "url": receiver.endpoint().url, "paused": True}, name=name)
    gateway.job_when(job_id := gateway.send(pipeline), lambda job: job["status"] == "processing")
    arguments = [name if each == "NAME" else each for each in command]
    assert "cancel 1 open delivery? There is no terminal" in fanpost.error(*arguments)
    assert gateway.job(job_id)["status"] == "processing"
    fanpost(*arguments, "--yes")
    assert gateway.finished(job_id)["status"] == "cancelled"


def test_a_typed_number_is_never_rounded(fanpost, gateway, name):
    gateway.pipeline({"name": name, "pull": True}, name=name)
    action = 'enrich={"set": {"n": 0.12345678901234567890123}}'
    assert "write it as a string" in fanpost.error("pipelines", "update", name, "--action", action)
    assert fanpost.json("subscribers", "update", name, "--set", "name=1.10")["name"] == "1.10"
