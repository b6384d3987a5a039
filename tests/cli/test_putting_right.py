"""Retry, cancel, replay and backfill, and their operations."""

import json
import re

from tests.harness.waiting import until

SLOW_RETRIES = {"initialDelaySeconds": 3600}


def await_waiting(gateway, pipeline, status, count):
    query = {"subscriberId": pipeline["subscribers"][0]["id"], "deliveryStatus": status}
    until(lambda: len(gateway.call("GET", "/jobs", params=query)) == count)


def test_what_waits_is_cancelled_retried_and_backfilled_only_when_told(fanpost, gateway, receiver, name):
    endpoint = receiver.endpoint(404)
    pipeline = gateway.pipeline({"url": endpoint.url, "name": name}, retry=SLOW_RETRIES)
    cancelled, first, *_ = ids = [gateway.send(pipeline) for _ in range(4)]
    await_waiting(gateway, pipeline, "retrying", 4)
    endpoint.answers = [200]
    assert "Cancel 1 job? There is no terminal" in fanpost.error("cancel", cancelled)
    assert fanpost("cancel", "--subscriber", name, "--dry-run") == "Would cancel 4 jobs.\n"
    assert fanpost("cancel", "--subscriber", name, "--until", "1h") == "Nothing to cancel.\n"
    assert fanpost("cancel", cancelled, "--yes") == "Cancelled 1 job.\n"
    assert fanpost("retry", first) == "Retried 1 job.\n"
    assert gateway.finished(first)["status"] == "completed"
    assert fanpost.answering("n", "retry", "--subscriber", name) == (1, "Retry 2 jobs? [y/N]: Aborted!\n")
    assert len(endpoint.requests) == 5
    assert fanpost.answering("y", "retry", "--subscriber", name)[0] == 0
    gateway.settled(pipeline)
    done = fanpost.run("backfill", name, "--since", "1h", "--yes", "--wait")
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("Backfilled 1 job.\n", "Completed: 1 of 1 job.")
    gateway.settled(pipeline)
    assert sorted(endpoint.delivered_ids()) == ids
    assert "has missed no job" in fanpost.run("backfill", name).stderr
    assert "--subscriber" in fanpost.error("retry", "-p", pipeline["id"], code=2)


def test_a_replay_takes_what_the_list_shows_and_can_reprocess_it(fanpost, gateway, receiver, name):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint(), name=name)
    wanted, *_ = gateway.send_many(pipeline, [{"order": order} for order in ("A-17", "B", "C")])
    gateway.settled(pipeline)
    filters = ("-p", name, "--search", "A-17", "--since", "1h")
    assert [each["id"] for each in fanpost.json("jobs", "list", *filters)] == [wanted]
    assert fanpost("replay", "-p", name, "--all", "--dry-run") == "Would replay 3 jobs.\n"
    assert "must not be empty" in fanpost.error("replay", "-p", name, "--all", "--search", "", "--yes", code=2)
    fanpost("pipelines", "update", name, "--action", 'reshape={"expression": "{id: body.order}"}')
    assert fanpost.json("replay", *filters, "--reprocess", "--yes", "--wait")["count"] == 1
    gateway.settled(pipeline)
    assert [(each.job_id, each.json) for each in endpoint.requests[3:]] == [(wanted, {"id": "A-17"})]


def test_a_call_whose_answer_is_lost_is_repeated_and_sends_nothing_twice(fanpost, gateway, receiver, relay):
    job_id = gateway.send(gateway.pipeline(endpoint := receiver.endpoint()))
    gateway.finished(job_id)

    def lose_the_first(path, body):
        if not (path.endswith("/replay") and len(relay.writes) == 1):
            return body
        gateway.finished(job_id)
        return None

    relay.answer = lose_the_first
    assert "repeats an earlier one" in fanpost.run("replay", job_id, "--all").stderr
    gateway.finished(job_id)
    assert (len(relay.writes), len(endpoint.requests)) == (2, 2)


def test_a_search_that_has_found_nothing_yet_is_still_started(fanpost, gateway, receiver, relay, name):
    gateway.finished(gateway.send(gateway.pipeline(endpoint := receiver.endpoint(), name=name), {"order": "A-17"}))

    def cut_short(path, body):
        answer = json.loads(body)
        if path.endswith("/replay") and answer["data"]["dryRun"]:
            answer["data"] |= {"count": 0, "isExact": False, "reason": "At least this many."}
        return json.dumps(answer).encode()

    relay.answer = cut_short
    assert "Counted 0 jobs. At least this many." in fanpost.run("replay", "-p", name, "-q", "A-17", "--yes").stderr
    endpoint.wait(2)


def test_ctrl_c_leaves_an_operation_running_and_says_how_to_stop_it(fanpost, gateway, receiver, name):
    pipeline, endpoint = gateway.pipeline(name=name), receiver.endpoint()
    ids = gateway.send_many(pipeline, [{}] * 3)
    gateway.settled(pipeline)
    gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": endpoint.url, "paused": True})
    running = fanpost.launch("backfill", endpoint.url, "--yes", "--wait")
    until(lambda: "3 of 3 jobs, 3 deliveries not tried yet" in running.errors(), 30, running.errors)
    assert running.interrupt() == 130
    stop = re.search("`fanpost (operations stop .*)`", running.errors())[1].split()
    assert re.search(f"{stop[-1]} +completed +backfill ", fanpost("operations", "list", "-p", name))
    following = fanpost.launch("operations", "show", stop[-1], "--wait")
    assert "cancel 3 untried deliveries?" in fanpost.error(*stop)
    assert fanpost.json(*stop, "--yes")["status"] == "stopped"
    assert following.process.wait(30) == 1
    assert "The backfill was stopped" in following.errors()
    assert [gateway.finished(id_)["status"] for id_ in ids] == ["cancelled"] * 3
    assert endpoint.requests == []
