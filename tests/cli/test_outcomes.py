"""What commands tell about how a job ended."""

import re

from tests.harness.waiting import until


def test_a_cancelled_job_fails_send_gives_its_reason_and_can_be_replayed(fanpost, gateway, receiver, name):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "paused": True}, name=name)
    tail = fanpost.start("tail", "-p", name, "--status", "cancelled")
    send = fanpost.launch("send", name, "{}", "--wait")
    (job,) = until(lambda: gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"], "status": "processing"}))
    gateway.change_subscriber(pipeline["subscribers"][0], disabled=True)
    assert send.process.wait(30) == 1
    reason = gateway.job(job["id"])["reason"]
    assert re.search(f"Status +cancelled\nReason +{re.escape(reason)}\n", send.output())
    assert reason in fanpost("jobs", "list", "-p", name, "--status", "cancelled")
    until(lambda: reason in tail.output())
    gateway.change_subscriber(pipeline["subscribers"][0], disabled=False, paused=False)
    assert fanpost("replay", "-p", name, "--yes") == "Nothing to replay.\n"
    assert fanpost("replay", "-p", name, "--status", "cancelled", "--yes") == "Replayed 1 job.\n"
    assert endpoint.one().job_id == job["id"]


def test_a_skipped_subscriber_is_explained_and_gets_a_replay_only_with_ignore_when(fanpost, gateway, receiver, name):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "name": "big", "when": "body.total > `5`"}, name=name)
    reason = gateway.call("POST", f"/pipelines/{pipeline['id']}/test", {"payload": {"total": 1}})["reason"]
    tried = fanpost("pipelines", "test", name, '{"total": 1}')
    assert all(words in tried for words in ("filtered", reason, '{"total": 1}', "0 subscribers"))
    shown = fanpost("send", name, '{"total": 1}', "--wait")
    job = gateway.job(re.search(r"Job +(\S+)", shown)[1])
    assert job["reason"] in shown
    assert re.search(f"Skipped 1 subscriber\n.*\n.* big .* {re.escape(job['skipped'][0]['reason'])}\n", shown)
    refusal = gateway.call("POST", f"/jobs/{job['id']}/replay", {"subscriberId": pipeline["subscribers"][0]["id"]})
    done = fanpost.run("replay", job["id"], "--subscriber", "big")
    assert done.stdout == "Nothing to replay.\n"
    assert refusal["reason"].partition(".")[0] in done.stderr
    assert "--ignore-when" in done.stderr
    assert endpoint.requests == []
    assert fanpost("replay", job["id"], "--subscriber", "big", "--ignore-when") == "Replayed 1 job.\n"
    assert endpoint.one().job_id == job["id"]


def test_a_skipped_subscriber_beyond_those_listed_is_shown_when_named(fanpost, gateway, receiver):
    entries = [{"url": receiver.url, "name": f"s{n}", "when": f"body.to == `{n}`"} for n in range(101)]
    job = gateway.finished(gateway.send(gateway.pipeline(*entries)))
    (unlisted,) = {each["name"] for each in entries} - {each["subscriberName"] for each in job["skipped"]}
    done = fanpost.run("jobs", "show", job["id"])
    assert "Skipped 101 subscribers" in done.stdout
    assert "--subscriber" in done.stderr
    assert f" {unlisted} " in fanpost("jobs", "show", job["id"], "--subscriber", unlisted)


def test_the_elements_that_a_condition_kept_are_shown(fanpost, gateway, receiver, name):
    gateway.pipeline({"url": receiver.endpoint().url, "name": "opens", "when": "body.event == 'open'"}, name=name)
    body = '[{"event": "open"}, {"event": "click"}, {"event": "open"}]'
    assert re.search(r"opens \(.*\)  with the elements \[0\], \[2\]\n", fanpost("pipelines", "test", name, body))
    assert re.search(r"To opens \(.*Elements +\[0\], \[2\]\n", fanpost("send", name, body, "--wait"), re.DOTALL)


def test_a_withheld_payload_is_explained(fanpost, gateway):
    actions = [
        {"type": "reshape", "config": {"expression": "abs(body)"}},
        {"type": "mask", "config": {"fields": ["card"]}},
    ]
    job = gateway.finished(gateway.send(gateway.pipeline(actions=actions), {"card": "visa-4242"}))
    shown = fanpost("jobs", "show", job["id"])
    assert job["payloadNote"] in shown
    assert "visa-4242" not in shown


def test_repeats_are_shown(fanpost, gateway, receiver, name):
    gateway.pipeline({"url": receiver.endpoint().url, "paused": True}, name=name)
    tail = fanpost.start("tail", "-p", name)
    send = ("send", name, "{}", "-H", "Idempotency-Key: order-17")
    job_id = fanpost(*send).strip()
    for _ in range(2):
        assert "repeats an earlier webhook" in fanpost.run(*send).stderr
    assert re.search(r"Repeated +2 times, last at \d", fanpost("jobs", "show", job_id))
    assert fanpost("jobs", "list", "-p", name).split()[-2:] == ["2", "-"]
    until(lambda: "repeated 2 times" in tail.output())
