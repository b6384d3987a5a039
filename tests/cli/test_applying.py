import hmac
import json
import re
import secrets

import pytest


@pytest.fixture
def apply(fanpost):
    def run(text, *options, **variables):
        (fanpost.directory / "pipelines.yaml").write_text(text)
        done = fanpost.run("apply", "pipelines.yaml", *options, **variables)
        return done.stdout + done.stderr

    return run


def named(gateway, name):
    return [each for each in gateway.call("GET", "/pipelines?limit=1000") if each["name"] == name]


def test_applying_twice_changes_nothing_but_a_changed_secret_is_applied(apply, gateway, receiver, name):
    text = f"""
pipelines:
  - name: {name}
    source:
      provider: github
      secret: ${{HOOK_SECRET}}
    subscriberUrls:
      - ${{HOOK_URL}}
"""
    variables = {"HOOK_SECRET": "first-secret", "HOOK_URL": (endpoint := receiver.endpoint()).url}
    printed = apply(text, "--dry-run", **variables)
    assert "+ subscriber ${HOOK_URL}" in printed
    assert named(gateway, name) == []
    printed += apply(text, **variables)
    assert "Nothing to change" in apply(text, **variables)
    printed += apply(text, **variables | {"HOOK_SECRET": "second-secret"})
    assert "~ source.secret: a new secret" in printed
    assert not any(secret in printed for secret in ("first-secret", "second-secret", endpoint.name, "whsec_"))
    signature = "sha256=" + hmac.digest(b"second-secret", b"{}", "sha256").hex()
    gateway.send(named(gateway, name)[0], headers={"X-Hub-Signature-256": signature})
    assert endpoint.one().body == b"{}"


def test_a_subscribers_first_and_last_setting_are_the_only_lines_of_its_diff(apply, receiver, name):
    def lines(settings):
        printed = apply(f"pipelines: [{{name: {name}, subscribers: [{{url: '{receiver.url}/a', {settings}}}]}}]")
        return [line.strip() for line in printed.splitlines() if line.startswith("      ")]

    assert lines("maxConcurrency: 2") == ["+ maxConcurrency: 2"]
    assert lines("") == ["- maxConcurrency"]


def test_applying_an_export_changes_nothing(apply, fanpost, gateway, receiver, name):
    awkward = ["no", "012", "1e3", "tRuE", "2027-01-01", "${HOME}", "$${x", "", "a\nb", "é\x85", 1e22, 10**30, None, {}]
    url = receiver.url.replace("//", "//user:password-1@")
    gateway.pipeline(
        {"url": url, "headers": {"X-Token": "token-1"}, "orderKey": "id", "ordered": False, "paused": True},
        {"url": url, "retry": {}, "disabled": True, "ratePerSecond": 0.0001},
        name=name,
        source={"provider": "meta", "secret": ["secret-1", "secret-2"], "verifyToken": "token-2"},
        actions=[{"type": "enrich", "config": {"set": {"values": awkward, "<<": 1}}}],
        forwardHeaders=["X-Trace"],
    )
    text = fanpost("export", name)
    assert not any(secret in text for secret in ("password-1", "token-1", "token-2", "secret-1"))
    assert "Nothing to change" in apply(text)


def test_an_export_hides_url_tokens_and_still_tells_subscribers_apart(apply, fanpost, gateway, receiver, name):
    tokens = [secrets.token_hex(16) for _ in range(5)]
    entries = [{"url": f"{receiver.url}/hooks/{each}", "timeoutSeconds": n} for n, each in enumerate(tokens, 1)]
    entries[0]["name"], entries[1]["name"], entries[4]["url"] = "crm", "012", f"{receiver.url}/alone?key={tokens[4]}"
    before = gateway.pipeline(*entries, name=name)
    text = fanpost("export", name)
    assert not any(token in text for token in tokens)
    with_ids = [each["timeoutSeconds"] for each in before["subscribers"] if each["id"] in text]
    assert sorted(with_ids) == [3, 4]
    assert "Nothing to change" in apply(text)
    assert "~ timeoutSeconds: 4.0 -> 9.0" in apply(text.replace("timeoutSeconds: 4.0", "timeoutSeconds: 9"))
    after = {each["id"]: each["url"] for each in named(gateway, name)[0]["subscribers"]}
    assert after == {each["id"]: each["url"] for each in before["subscribers"]}


def test_a_named_subscriber_keeps_its_id_when_its_url_changes_and_no_diff_shows_a_token(apply, gateway, receiver, name):
    def declared(url):
        return f"pipelines:\n- name: {name}\n  subscribers:\n  - name: crm\n    url: {url}\n"

    tokens, hooks = [secrets.token_hex(16) for _ in range(3)], f"{receiver.url}/hooks"
    printed = apply(declared(f"{hooks}/{tokens[0]}"))
    assert f"+ subscriber crm ({hooks}/***)" in printed
    (before,) = named(gateway, name)[0]["subscribers"]
    printed += apply(declared(f"{hooks}/{tokens[1]}"))
    assert "~ url: a hidden part of it" in printed
    printed += apply(declared(f"{hooks}?key={tokens[2]}"))
    assert f'~ url: "{hooks}/***" -> "{hooks}?key=***"' in printed
    (after,) = named(gateway, name)[0]["subscribers"]
    assert (after["id"], after["url"]) == (before["id"], f"{hooks}?key={tokens[2]}")
    printed += apply(f"pipelines:\n- name: {name}\n  subscribers:\n  - {hooks}/{tokens[0]}: 1\n", code=1)
    printed += apply(f"pipelines:\n- name: {name}\n")
    assert f"- subscriber crm ({before['id']})" in printed
    assert not any(token in printed for token in tokens)


def test_a_changed_source_secret_is_in_the_diff_beside_other_changes(apply, gateway, name):
    gateway.pipeline(name=name, source={"provider": "github", "secret": "first-secret"})
    text = f"pipelines:\n- name: {name}\n  source: {{provider: github, secret: other}}\n  retry: {{maxAttempts: 2}}"
    assert apply(text).splitlines()[1:3] == ["  + retry.maxAttempts: 2", "  ~ source.secret: a new secret"]


@pytest.mark.parametrize("as_json", [False, True])
def test_a_generated_verify_token_is_printed_when_it_is_saved(apply, gateway, name, as_json):
    text = f"pipelines:\n- name: {name}\n  source: {{provider: meta, secret: app-secret}}"
    assert "Verify token" not in apply(text, "--dry-run")
    if as_json:
        token = json.loads(apply(text, "--json"))["data"][0]["verifyToken"]
    else:
        token = re.search(r"Verify token +(\S+)", apply(text))[1]
    assert "Nothing to change" in apply(text)
    query = f"?hub.mode=subscribe&hub.challenge=7&hub.verify_token={token}"
    assert gateway.post(named(gateway, name)[0], b"", suffix=query, method="GET").text == "7"


def test_a_dropped_setting_returns_to_its_default_but_a_pause_stays(apply, gateway, receiver, name):
    kept = {"url": f"{receiver.url}/kept", "timeoutSeconds": 3, "orderKey": "id", "paused": True, "disabled": True}
    before = gateway.pipeline(kept, receiver.url, name=name, actionType="enrich", retry={"maxAttempts": 2})
    printed = apply(f"pipelines:\n- name: {name}\n  subscriberUrls: ['{kept['url']}']")
    assert "- retry.maxAttempts" in printed
    assert f"- subscriber {before['subscribers'][1]['id']}" in printed
    (after,) = named(gateway, name)
    assert (after["actions"], after["retry"], after["sourceToken"]) == ([], None, before["sourceToken"])
    defaults = {"timeoutSeconds": 15, "orderKey": None, "ordered": False, "secret": "***"}
    defaults["etag"] = after["subscribers"][0]["etag"]
    assert after["subscribers"] == [before["subscribers"][0] | defaults]


def test_what_only_the_server_can_refuse_names_its_line_and_applies_nothing(apply, gateway, name):
    text = f"""pipelines:
  - name: {name}
  - name: {name}-2
    subscriberUrls:
      - http://user:***@127.0.0.1/
  - name: {name}-3
    actions:
      - type: not-installed
"""
    printed = apply(text, code=1)
    assert "pipelines.yaml:5: pipelines[1].subscriberUrls[0]: holds ***" in printed
    assert "pipelines.yaml:8: pipelines[2].actions[0].type: must be one of" in printed
    assert named(gateway, name) == []


def test_a_name_that_only_looks_like_an_existing_one_creates_no_twin(apply, gateway, name):
    gateway.pipeline(name=f"{name} eu")
    assert "only looks like" in apply(f"pipelines:\n- name: {name}\N{NO-BREAK SPACE}eu", code=1)
