"""`apply` with --check, --prune and a backlog, and `send --sign`."""

import json
import secrets

import pytest
import yaml

URL = "http://127.0.0.1:9/hook"


def file_of(*pipelines):
    return yaml.safe_dump({"pipelines": list(pipelines)})


def test_check_exits_with_3_only_while_something_differs(fanpost, gateway, name):
    file = file_of({"name": name, "sourceToken": "${TOKEN}"})
    first, second = secrets.token_hex(20), secrets.token_hex(20)
    assert f"create {name}" in fanpost("apply", "-", "--check", stdin=file, code=3, TOKEN=first)
    assert gateway.call("GET", f"/pipelines?q={name}") == []
    fanpost("apply", "-", stdin=file, TOKEN=first)
    assert gateway.post({"sourceToken": first, "sourceUrl": f"{gateway.url}/webhooks/{first}"}).status_code == 202
    assert "Nothing to change" in fanpost("apply", "-", "--check", stdin=file, TOKEN=first)
    printed = fanpost("apply", "-", "--check", "--json", stdin=file, code=3, TOKEN=second)
    assert json.loads(printed)["data"][0]["changes"] == ["~ sourceToken: a new secret"]


def test_a_backlog_is_counted_and_cancelled_only_after_a_yes(fanpost, gateway, name):
    pipeline = gateway.pipeline({"url": URL, "paused": True}, name=name)
    job_id = gateway.send(pipeline)
    gateway.job_when(job_id, lambda job: job["status"] == "processing")
    (file := fanpost.directory / "pipelines.yaml").write_text(file_of({"name": name, "subscriberUrls": [f"{URL}2"]}))
    refused = fanpost.run("apply", file.name, code=1)
    assert "which cancels 1 open delivery" in refused.stdout
    assert "cancel 1 open delivery? There is no terminal to ask on: pass --yes" in refused.stderr
    assert fanpost.answering("n", "apply", str(file))[0] == 1
    assert gateway.job(job_id)["status"] == "processing"
    assert "That cancelled 1 open delivery" in fanpost("apply", file.name, "--yes")
    assert gateway.finished(job_id)["status"] == "cancelled"


def test_prune_deletes_what_the_file_does_not_name_and_frees_its_token(new_gateway, fanpost):
    gateway = new_gateway(roles=["ingest"])
    fanpost.environment |= {"FANPOST_URL": gateway.url, "FANPOST_API_KEY": gateway.key}
    old = gateway.pipeline(name="old")
    kept = gateway.pipeline(name="kept")
    renamed = file_of({"name": "new", "sourceToken": old["sourceToken"]}, {"name": "kept"})
    assert ":3: pipelines[0].sourceToken: is not available" in fanpost.error("apply", "-", stdin=renamed)
    gateway.send(old)
    assert "and 1 pending job" in fanpost.error("apply", "-", "--prune", stdin=renamed)
    assert "1 created, 0 updated, 1 deleted" in fanpost("apply", "-", "--prune", "--yes", stdin=renamed)
    (new,) = [each for each in gateway.call("GET", "/pipelines") if each["id"] != kept["id"]]
    assert gateway.job(gateway.send(old))["pipelineId"] == new["id"] != old["id"]


def test_a_short_variable_is_hidden_where_it_stands_and_nowhere_else(fanpost, name):
    entry = {"url": "http://127.0.0.1:55/v5", "ratePerSecond": "${RATE}", "maxConcurrency": 5, "name": "crm-${RATE}"}
    printed = fanpost("apply", "-", "--dry-run", stdin=file_of({"name": f"{name}-5", "subscribers": [entry]}), RATE="5")
    assert printed.splitlines()[:4] == [
        f"create {name}-5",
        "  + subscriber crm-${RATE} (http://127.0.0.1:55/v5)",
        "      + maxConcurrency: 5",
        "      + ratePerSecond: ${RATE}",
    ]


def test_an_export_names_the_schema_and_does_not_pause_a_subscriber_again(fanpost, gateway, name):
    (subscriber,) = gateway.pipeline({"url": URL, "paused": True}, name=name)["subscribers"]
    exported = fanpost("export", name)
    assert exported.startswith(f"# yaml-language-server: $schema={gateway.url}/pipelines.schema.json\n")
    assert gateway.request("GET", "/pipelines.schema.json", headers={"Authorization": ""}).text == fanpost("schema")
    gateway.change_subscriber(subscriber, paused=False)
    assert "Nothing to change" in fanpost("apply", "-", stdin=exported)


@pytest.mark.parametrize("provider", ["stripe", "twilio"])
def test_send_signs_with_the_stored_secret_and_that_is_audited(fanpost, gateway, name, provider):
    pipeline = gateway.pipeline(name=name, source={"provider": provider, "secret": "whsec_stored"})
    assert gateway.job(fanpost("send", name, '{"é": 1}', "--sign").strip())["pipelineId"] == pipeline["id"]
    assert gateway.call("GET", "/audit?limit=1")[0]["action"] == "pipeline.sign"
    assert "does not match" in fanpost.error("send", name, "{}", "--secret", "whsec_wrong")


def test_send_needs_the_secret_of_a_provider_that_sends_it_as_it_is(fanpost, gateway, name):
    gateway.pipeline(name=name, source={"provider": "gitlab", "secret": "the-token"})
    assert "--secret is required, because GitLab" in fanpost.error("send", name, "{}", "--sign")
    assert gateway.job(fanpost("send", name, "{}", "--sign", "--secret", "-", stdin="the-token\n").strip())


def test_a_variables_value_is_not_shown_as_the_old_value_of_a_place_that_it_left(fanpost, name):
    def file(*values):
        actions = [{"type": "enrich", "config": {"set": {"key": each}}} for each in values]
        return file_of({"name": name, "actions": actions})

    fanpost("apply", "-", stdin=file("${KEY}"), KEY='a "hidden" value')
    printed = fanpost("apply", "-", "--dry-run", stdin=file("plain", "${KEY}"), KEY='a "hidden" value')
    assert '~ actions[0].config.set.key: "${KEY}" -> "plain"' in printed


def test_prune_deletes_every_pipeline_only_after_a_typed_answer(new_gateway, fanpost):
    gateway = new_gateway(roles=["ingest"])
    fanpost.environment |= {"FANPOST_URL": gateway.url, "FANPOST_API_KEY": gateway.key}
    fanpost("apply", "-", "--prune", stdin=file_of({"name": "orders"}, {"name": "billing"}))
    for wrong in (file_of({"name": "staging"}), file_of(), "pipelines:\n"):
        for options in (["--prune"], ["--prune", "--yes"]):
            assert "would delete all 2 pipelines" in fanpost.error("apply", "-", *options, stdin=wrong)
    assert "1 deleted, 1 unchanged" in fanpost("apply", "-", "--prune", stdin=file_of({"name": "orders"}))
    (file := fanpost.directory / "empty.yaml").write_text(file_of())
    assert fanpost.answering("n", "apply", str(file), "--prune", "--yes")[0] == 1
    assert [each["name"] for each in gateway.call("GET", "/pipelines")] == ["orders"]
    assert fanpost.answering("y", "apply", str(file), "--prune")[0] == 0
    assert gateway.call("GET", "/pipelines") == []
