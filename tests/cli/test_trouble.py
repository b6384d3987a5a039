"""What commands tell of trouble, and of what helps."""

import re
import shlex
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import get_args

from fanpost.checks.findings import check_overview
from fanpost.client.calling_key import CallingKey
from fanpost.views.advice import helpful_commands
from shared.model.job import AdviceAction
from tests.chaos.proxy import Proxy
from tests.cli.terminal import Terminal
from tests.harness.waiting import until

ADMIN = {"id": None, "name": "test", "role": "admin", "pipelineIds": None, "expiresAt": None}


def suggested(output):
    return [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  fanpost ")]


def test_status_has_trouble_at_the_top_and_doctor_agrees(new_gateway, receiver, tmp_path):
    gateway = new_gateway()
    fanpost = Terminal(tmp_path, FANPOST_URL=gateway.url, FANPOST_API_KEY=gateway.key)
    assert fanpost("status").startswith("Replicas")
    subscriber = {"url": receiver.endpoint(404).url, "name": "shop"}
    failing = gateway.pipeline(subscriber, name="orders", retry={"initialDelaySeconds": 3600})
    invalid = gateway.pipeline(name="invalid", actionType="validate", actionConfig={"requiredFields": ["total"]})
    signed = gateway.pipeline(name="signed", source={"provider": "github", "secret": "right"})
    gateway.pipeline(name="well")
    job_ids, failed_id = gateway.send_many(failing, [{}] * 6), gateway.send(invalid)
    assert [gateway.post(signed).status_code for _ in range(3)] == [401] * 3
    until(lambda: len(gateway.call("GET", "/pipelines?status=failing")) == 3)
    until(lambda: gateway.count("open_deliveries where state = 'retrying'") == 6)
    fanpost("status")
    gateway.role("notifier").stop()

    top = fanpost("status", code=1).partition("\n\n")[0].splitlines()
    assert re.match("failed .*No notifier is running.*`fanpost notifier`", top[0])
    assert re.search(r"shop \(.*\) is failing \(HTTP 404 Not Found\)", top[1])
    assert re.search(f"invalid: actions fail since .*jobs show {failed_id}", "\n".join(top))
    assert "signed: signatures are refused since" in "\n".join(top)
    services = {"FANPOST_DATABASE_URL": gateway.database_url, "FANPOST_AMQP_URL": gateway.amqp_url}
    for variables in ({}, services):
        diagnosis = fanpost("doctor", code=1, **variables)
        assert set(top) <= set(diagnosis.splitlines())
        assert diagnosis.count("No notifier") == 1

    shown = " ".join(fanpost("subscribers", "show", "shop").split())
    for words in ("Status failing Cause HTTP 404 Not Found Failing since 2", "Last success none", "0.0% of 6 attempts"):
        assert words in shown
    assert re.search(f"Latency p50 .* 6 open deliveries, 6 retrying Oldest job {min(job_ids)}", shown)
    assert all(id_ in shown.partition("Recent deliveries")[2] for id_ in job_ids)
    assert "1 accepted, 0 refused, 1 failed action," in fanpost("pipelines", "show", "invalid")
    assert re.search(
        "(?s)Signatures are refused.* 3 refused.*header is missing", fanpost("pipelines", "show", "signed")
    )
    rows = [row.split() for row in fanpost("pipelines", "list", "--sort", "status").splitlines()[1:]]
    assert [(row[1], "failing" in row) for row in rows] == [
        ("invalid", True),
        ("orders", True),
        ("signed", True),
        ("well", False),
    ]
    assert "HTTP 404" in fanpost("subscribers", "list", "--status", "failing", "--search", "SHO")
    assert fanpost.run("subscribers", "list", "--status", "paused").stderr == "No subscribers match.\n"
    assert "cancel 6 open deliveries?" in fanpost.error("subscribers", "delete", "shop")
    assert "cancels 6 open deliveries" in fanpost.run("pipelines", "delete", "orders", "--yes").stderr


def test_status_names_a_broker_or_database_that_is_away(new_gateway, tmp_path):
    gateway = new_gateway(roles=("splitter", "notifier"))
    with closing(Proxy(gateway.database_url)) as database, closing(Proxy(gateway.amqp_url)) as broker:
        ingest = gateway.add("ingest", database_url=database.url, amqp_url=broker.url)
        fanpost = Terminal(tmp_path, FANPOST_URL=ingest.url, FANPOST_API_KEY=gateway.key)
        broker.close()
        until(lambda: not ingest.is_ready())
        assert re.match("failed +broker +RabbitMQ is not answering", fanpost("status", code=1))
        database.close()
        assert "The database is unavailable" in fanpost.error("status")
        assert "The database is unavailable" in fanpost("doctor", code=1)


def test_figures_are_stale_only_once_the_server_should_have_counted_again():
    now = datetime.now(UTC)
    overview = {"problems": [], "trouble": [], "failingPipelines": [], "backlog": {"countedAt": now.isoformat()}}
    overview["key"] = ADMIN
    checks = [[each.check for each in check_overview(overview, now + timedelta(seconds=age))] for age in (20, 90)]
    assert checks == [["roles"], ["roles", "figures"]]


def test_every_action_of_the_apis_advice_has_a_command():
    actions = get_args(AdviceAction)
    delivery = {"subscriberId": "s", "status": "failed", "attempts": 1, "subscriberUrl": "https://a.test/"}
    job, advice = {"id": "j", "pipelineId": "p", "subscribers": [delivery]}, {"subscriberId": "s", "jobId": "b"}
    assert len(set(helpful_commands(job, advice | {"actions": actions}, CallingKey.of({"key": ADMIN})))) == len(actions)


def test_the_suggested_commands_free_an_ordered_job_and_hold_no_users_text(fanpost, gateway, receiver):
    endpoint = receiver.endpoint(404, 200)
    subscriber = {"url": endpoint.url, "name": "$(touch x); `y` {job}", "ordered": True}
    pipeline = gateway.pipeline(subscriber, retry={"initialDelaySeconds": 3600})
    first, second = gateway.send(pipeline), gateway.send(pipeline)
    gateway.job_when(first, lambda job: [each["status"] for each in job["subscribers"]] == ["retrying"])
    gateway.job_when(second, lambda job: job["advice"])
    shown = fanpost("jobs", "show", second)
    assert re.search(f"Blocked by +{first}\n", shown)
    (opening,) = suggested(shown)
    commands = suggested(fanpost(*opening))
    assert [each[0] for each in commands] == ["subscribers", "retry", "cancel"]
    assert all(re.fullmatch(r"[\w-]+", word) for each in commands for word in each)
    fanpost(*commands[1])
    assert gateway.finished(second)["status"] == "completed"
    gateway.change_subscriber(pipeline["subscribers"][0], url=f"{receiver.url}/moved")
    assert re.search(f"ANSWER +URL\n.*{re.escape(pipeline['subscribers'][0]['displayUrl'])}", fanpost(*opening))
