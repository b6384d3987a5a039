import subprocess
import sys

from fanpost.local.ports import claim_port
from tests.harness.receiver import respond

HOSTILE = "[bold red]x[/] :smile: \x9b31m"


def test_help_loads_no_heavy_module():
    probe = "import sys, fanpost.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "rich", "aiohttp", "yaml", "asyncpg", "asyncio"} & set(loaded)


def test_a_pipeline_is_created_changed_and_deleted_by_name(fanpost, gateway, receiver, name):
    mask = 'mask={"fields": ["card"]}'
    shown = fanpost("pipelines", "create", name, "--to", receiver.url, "--action", mask, "--set", "retry.maxAttempts=3")
    assert "whsec_" in shown
    pipeline = fanpost.json("pipelines", "update", name, "--set", "retry.maxDelaySeconds=5")
    assert pipeline["sourceUrl"] in shown
    assert pipeline["retry"] == {"maxAttempts": 3, "initialDelaySeconds": None, "maxDelaySeconds": 5}
    assert any(name in row and "1 active" in row for row in fanpost("pipelines", "list").splitlines())
    new_url = fanpost("pipelines", "rotate-token", name, "--yes").strip()
    assert pipeline["sourceUrl"] != new_url == fanpost.json("pipelines", "show", pipeline["id"])["sourceUrl"]
    assert "--yes" in fanpost.error("pipelines", "delete", name)
    fanpost("pipelines", "delete", name, "--yes")
    assert gateway.request("GET", f"/pipelines/{pipeline['id']}").status_code == 404


def test_a_name_that_fits_no_pipeline_or_several_is_never_guessed(fanpost, gateway, name):
    twins = [gateway.pipeline(name=name) for _ in range(2)]
    assert f"Did you mean '{name}'?" in fanpost.error("pipelines", "show", name[1:])
    error = fanpost.error("pipelines", "delete", name, "--yes")
    assert all(each["id"] in error for each in twins)


def test_a_trial_shows_the_exact_result_and_fails_when_an_action_does(fanpost, gateway):
    pipeline = gateway.pipeline(actionType="validate", actionConfig={"requiredFields": ["total"]})
    assert '{"total": 1.10}' in fanpost("pipelines", "test", pipeline["id"], "-", stdin='{"total": 1.10}')
    assert "total" in fanpost("pipelines", "test", pipeline["id"], "{}", code=1)


def test_a_refused_webhook_fails_send_and_is_listed(fanpost, name):
    fanpost("pipelines", "create", name, "--provider", "github", "--secret", "12345")
    assert "header is missing" in fanpost.error("send", name, "{}")
    assert "401" in fanpost("pipelines", "rejections", name)


def test_a_subscriber_is_added_changed_switched_and_deleted(fanpost, gateway, receiver):
    pipeline, endpoint = gateway.pipeline(), receiver.endpoint()
    added = fanpost.json("subscribers", "add", pipeline["name"], endpoint.url, "-H", "X-A: 1", "--order-key", "id")
    shown = fanpost("subscribers", "update", endpoint.url, "-H", "X-B: 2", "--timeout-seconds", "3")
    assert "Deliver in order  yes\nOrder key         id\n" in shown
    assert "is paused" in fanpost("subscribers", "pause", added["id"])
    waiting = fanpost.run("send", pipeline["name"], "{}", "--wait", "--timeout-seconds", "0", code=1)
    assert "The job is still" in waiting.stderr
    assert added["id"] in fanpost("status")
    assert "is active" in fanpost("subscribers", "resume", added["id"])
    assert endpoint.one().headers.items() >= {"x-a": "1", "x-b": "2"}.items()
    assert fanpost("subscribers", "secret", added["id"]).strip() == added["secret"]
    assert fanpost("subscribers", "rotate-secret", added["id"]).strip() != added["secret"]
    gateway.change_subscriber(added, disabled=True)
    assert "disabled" in fanpost("subscribers", "list", pipeline["name"])
    assert "is active" in fanpost("subscribers", "enable", added["id"])
    fanpost("subscribers", "delete", added["id"], "--yes")
    assert "no such subscriber" in fanpost.error("subscribers", "show", added["id"])


def test_payloads_stay_exact_and_jobs_are_found_by_time_and_delivery_id(fanpost, gateway, receiver, name):
    pipeline, body = gateway.pipeline(endpoint := receiver.endpoint()), '{"n": 1.10, "n": 12345678901234567890123e400}'
    job_id = fanpost("send", pipeline["name"], body, "-H", f"Idempotency-Key: {name}").strip()
    assert endpoint.one().body == body.encode()
    assert gateway.key not in str(gateway.finished(job_id))
    assert fanpost("jobs", "show", name, "--json") == gateway.request("GET", f"/jobs/{job_id}").text + "\n"
    assert body in fanpost("jobs", "show", job_id)
    assert job_id in fanpost("jobs", "list", "-p", pipeline["name"], "--since", "2h", "--status", "completed")
    assert fanpost.json("jobs", "list", "-p", pipeline["name"], "--until", "1h30m") == []
    assert "2h" in fanpost.error("jobs", "list", "--since", "01/02/2027", code=2)


def test_names_payloads_and_answers_cannot_steer_the_terminal(fanpost, gateway, receiver):
    endpoint = receiver.endpoint(respond(500, text=f"\x1b]0;title\x07{HOSTILE}"))
    pipeline = gateway.pipeline(endpoint, name=HOSTILE, retry={"maxAttempts": 1})
    shown = fanpost("send", pipeline["id"], "\x1b[2Jtext", "-H", "Content-Type: text/plain", "--wait", code=1)
    assert shown.count("[bold red]x[/] :smile: \\u009b31m") == 2
    assert "\\u001b[2Jtext" in shown
    assert not set(shown) & set("\x1b\x07\x9b")


def test_replay_counts_first_and_sends_only_when_told(fanpost, gateway, receiver):
    endpoint = receiver.endpoint(400)
    pipeline = gateway.pipeline(endpoint, retry={"maxAttempts": 1})
    first, *_ = ids = gateway.send_many(pipeline, [{}] * 3)
    gateway.settled(pipeline)
    endpoint.answers = [200]
    assert fanpost("replay", "-p", pipeline["name"], "--since", "1h", "--dry-run") == "Would replay 3 jobs.\n"
    assert "Replay 3 jobs?" in fanpost.error("replay", "-p", pipeline["name"])
    assert len(endpoint.requests) == 3
    assert fanpost("replay", first) == "Replayed 1 job.\n"
    assert fanpost.json("replay", "-p", pipeline["name"], "--yes")["count"] == 2
    gateway.settled(pipeline)
    assert sorted(endpoint.delivered_ids()) == sorted(ids)
    assert fanpost("replay", first) == "Nothing to replay.\n"


def test_a_wrong_key_or_address_gets_one_line_that_names_the_setting(fanpost, receiver):
    wrong = [
        ("FANPOST_API_KEY", "wrong"),
        ("FANPOST_URL", f"http://127.0.0.1:{claim_port()}"),
        ("FANPOST_URL", receiver.endpoint().url),
        ("FANPOST_URL", "no scheme"),
    ]
    for variable, value in wrong:
        (line,) = fanpost.error("status", **{variable: value}).splitlines()
        assert variable in line


def test_a_large_pipeline_is_listed_without_its_subscribers_and_still_exported_and_applied(fanpost, gateway, name):
    urls = [f"http://127.0.0.1:9/{n}" for n in range(101)]
    large, small = gateway.pipeline(*urls, name=name), gateway.pipeline(*urls[:100])
    listed = gateway.call("GET", "/pipelines?limit=2")
    assert [(each["subscriberCount"], "subscribers" in each) for each in listed] == [(100, True), (101, False)]
    assert " 101 active " in fanpost("pipelines", "list", "--limit", "2")
    exported = fanpost("export", name)
    assert exported.count("url:") == 101
    assert [each["action"] for each in fanpost.json("apply", "-", stdin=exported)] == ["unchanged"]
    assert "already sends" in fanpost.error("subscribers", "add", name, urls[0])
    assert "already sends" in fanpost.error("subscribers", "update", urls[7], "-p", name, "--url", urls[0])
    assert f"subscribers list {large['id']}" in fanpost.run("pipelines", "show", name).stderr
    assert len(fanpost.json("pipelines", "show", name)["subscribers"]) == 101
    for pipeline in (large, small):
        fanpost("pipelines", "delete", pipeline["id"].upper(), "--yes")
