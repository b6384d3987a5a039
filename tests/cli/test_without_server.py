"""`fanpost test`, and the JSON Schema of a pipelines file."""

import json
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from jsonschema_rs import Draft7Validator, meta

from fanpost.pipelines_file.declarations import read_declarations
from fanpost.pipelines_file.yaml_reading import Mistake
from ingest.api.file_schema import file_schema_text
from tests.api.declared_settings import URLS, examples
from tests.cli.terminal import Terminal

FILE = """
x-usual: &usual {timeoutSeconds: 5}
pipelines:
  - name: other
    retentionDays: ${UNSET_DAYS}
    subscribers:
  - name: orders
    source: {provider: github, secret: "${UNSET_SECRET}"}
    actions:
      - {type: filter, config: {when: "eventType == 'push'"}}
      - {type: mask, config: {fields: [card]}}
    subscribers:
      - <<: *usual
        name: chat
        url: ${UNSET_URL}
        headers: {Authorization: '***'}
        actions:
          - {type: template, config: {template: "Paid {{ body.total }}", contentType: text/plain}}
      - {name: large, url: "http://127.0.0.1:9/large", when: "body.total > `100`"}
      - {name: all, pull: true}
"""
BODY, PUSH = '{"card": "4242", "total": 1.10}', ("-H", "X-GitHub-Event: push")


@pytest.fixture
def offline(tmp_path):
    with closing(Terminal(tmp_path)) as terminal:
        yield terminal


def test_a_file_is_tried_without_a_server_or_its_secrets(offline):
    printed = offline("test", "-", "orders", BODY, *PUSH, stdin=FILE)
    assert '{"card": "***MASKED***", "total": 1.10}' in printed
    assert "Paid 1.10" in printed
    assert [line.split()[0] for line in printed.partition("Would go to 2 subscribers\n")[2].splitlines()] == [
        "chat",
        "all",
    ]
    assert offline.json("test", "-", "orders", BODY, stdin=FILE)["status"] == "filtered"


def test_a_trial_fails_on_a_failed_action_a_mistake_or_an_unknown_name(offline):
    failing = FILE.replace("type: mask, config: {fields: [card]}", "type: validate, config: {requiredFields: [id]}")
    assert "failed" in offline("test", "-", "orders", BODY, *PUSH, stdin=failing, code=1)
    ineffective = FILE.replace("body.total > `100`", "body.card == '4242'")
    assert ":19: pipelines[1].subscribers[1].when: compares" in offline.error(
        "test", "-", "orders", BODY, stdin=ineffective
    )
    assert "Did you mean 'orders'?" in offline.error("test", "-", "order", BODY, stdin=FILE)


def test_a_trial_gives_what_the_servers_dry_run_gives(fanpost, name):
    file = FILE.replace("orders", name).replace("name: other", f"name: other-{name}").replace("'***'", "secret")
    fanpost("apply", "-", stdin=file, UNSET_DAYS="1", UNSET_SECRET="secret", UNSET_URL="http://127.0.0.1:9/chat")
    trials = (
        fanpost.json("test", "-", name, BODY, *PUSH, stdin=file),
        fanpost.json("pipelines", "test", name, BODY, *PUSH),
    )
    for each in trials:
        each["subscribers"] = [subscriber["name"] for subscriber in each["subscribers"]]
        each["subscriberResults"][0].pop("subscriberIds")
    assert trials[0] == trials[1]


def test_the_committed_schema_is_current():
    committed = Path(__file__).parents[2] / "docs/pipelines.schema.json"
    assert committed.read_text() == file_schema_text(), "Run: fanpost schema > docs/pipelines.schema.json"
    meta.validate(json.loads(file_schema_text()))


def problems(document):
    return [error.message for error in Draft7Validator(json.loads(file_schema_text())).iter_errors(document)]


def test_the_schema_takes_every_setting_and_a_variable_for_any_value():
    subscribers = [examples(kind) | {"url": url} for kind, url in URLS.items()]
    variables = {"alerts": "${A}", "retry": {"maxAttempts": "${B}"}, "source": {"provider": "${C}", "secret": "${D}"}}
    others = [{"name": 2024, "subscribers": subscribers}, {"name": "b", "actions": [{"type": "a-plug-in"}]} | variables]
    assert problems(yaml.safe_load(FILE)) == problems({"pipelines": others}) == []


@pytest.mark.parametrize(
    "settings",
    [
        "retries: 3",
        "dryRun: true",
        "retry: {maxAttempts: many}",
        "retry: {maxAttempts: 0}",
        "source: {provider: gitbub, secret: a}",
        "source: {provider: github}",
        "source: {provider: github, secret: a, username: b}",
        "actions: [{type: mask}]",
        "actions: [{type: mask, config: {feilds: [a]}}]",
        "actionType: filter, actionConfig: {fields: [a]}",
        "subscribers: [{pull: true, actions: [{type: enrich, config: {addTimestamp: 3}}]}]",
        "subscribers: [{pull: true, method: GET}]",
        "subscribers: [], subscriberUrls: []",
    ],
)
def test_the_schema_refuses_what_apply_refuses(settings):
    text = f"pipelines: [{{name: a, {settings}}}]"
    assert problems(yaml.safe_load(text))
    with pytest.raises(ExceptionGroup, match=r"invalid|conflicts"):
        read_declarations(text.encode())


@pytest.mark.parametrize(
    "settings",
    ["source: {provider: github, secret: $HOOK_SECRET}", "subscribers: [{pull: true, headers: {A: Bearer $TOKEN}}]"],
)
def test_a_variable_without_braces_is_not_saved_as_a_secret(settings):
    with pytest.raises(ExceptionGroup) as caught:
        read_declarations(f"pipelines:\n- name: a\n  {settings}".encode())
    assert caught.group_contains(Mistake, match=r"write a variable as \$\{NAME\}")


def test_a_dollar_that_is_no_variable_stays():
    text = "pipelines:\n- name: $USD\n  source: {provider: github, secret: $2b$10$ABC}"
    assert read_declarations(text.encode())[0].written["source"]["secret"] == "$2b$10$ABC"


@pytest.mark.parametrize("options", [(), ("--json",)], ids=["text", "json"])
def test_a_trial_shows_a_urls_variable_and_not_its_value(offline, options):
    printed = offline("test", "-", "orders", BODY, *PUSH, *options, stdin=FILE, UNSET_URL="http://127.0.0.1:9/private")
    assert ("${UNSET_URL}" in printed, "private" in printed) == (True, False)
