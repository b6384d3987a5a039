"""`fanpost erase`, and how long a pipeline keeps jobs and bodies."""

import re

import yaml


def stored_ids(gateway, pipeline):
    return sorted(each["id"] for each in gateway.call("GET", "/jobs", params={"pipelineId": pipeline["id"]}))


def test_erase_takes_what_the_list_shows_and_only_when_told(fanpost, gateway, receiver, name):
    pipeline = gateway.pipeline({"url": receiver.endpoint().url, "name": name}, name=name)
    ann, bob, *others = [gateway.send(pipeline, {"who": who}) for who in ("ann", "bob", "cy", "di")]
    elsewhere = gateway.send(gateway.pipeline(), {"who": "ann"})
    gateway.settled(pipeline)
    filters = ("-p", name, "-q", '"who": "ann', "--subscriber", name, "--status", "completed", "--since", "1h")
    assert [each["id"] for each in fanpost.json("jobs", "list", *filters)] == [ann]
    assert fanpost("erase", *filters, "--dry-run") == fanpost("erase", bob, "--dry-run") == "Would erase 1 job.\n"
    assert f"Erase the job {bob} of {name} for good?" in fanpost.error("erase", bob)
    assert re.search(f"ALL jobs of {name}.\n.*Erase 4 jobs for good?", fanpost.error("erase", "-p", name))
    assert len(stored_ids(gateway, pipeline)) == 4
    done = fanpost.run("erase", *filters, "--yes", "--wait")
    assert (done.stdout, done.stderr) == ("Erased 1 job.\n", "Completed: 1 of 1 job.\n")
    assert fanpost("erase", bob, "--yes") == "Erased 1 job.\n"
    assert stored_ids(gateway, pipeline) == sorted(others)
    assert re.search("completed +erase ", fanpost("operations", "list", "-p", name))
    gateway.call("DELETE", f"/pipelines/{pipeline['id']}")
    assert [fanpost.json("erase", "-p", pipeline["id"], "--yes")["count"] for _ in range(2)] == [2, 0]
    assert stored_ids(gateway, pipeline) == []
    assert gateway.job(elsewhere)


def test_an_erasure_that_finds_nothing_says_what_a_search_cannot_see(fanpost, gateway, name):
    pipeline = gateway.pipeline(name=name, actions=[{"type": "mask", "config": {"fields": ["who"]}}])
    gateway.finished(gateway.send(pipeline, {"who": "ann-lee"}))
    done = fanpost.run("erase", "-p", name, "-q", "ann-lee", "--yes")
    assert done.stdout == "Nothing to erase.\n"
    assert "A filter never matches a masked value" in done.stderr


def test_an_unset_variable_never_widens_an_erasure(fanpost, gateway, name):
    job_id = gateway.send(pipeline := gateway.pipeline(name=name))
    for option in ("--search", "--status", "--since", "--until", "--event-type", "--delivery-id", "--delivery-status"):
        assert "Invalid value" in fanpost.error("erase", "-p", name, option, "", "--yes", code=2)
    assert "no such subscriber" in fanpost.error("erase", "-p", name, "--subscriber", "", "--yes")
    assert "no pipeline" in fanpost.error("erase", "-p", "", "--yes")
    for arguments in ((), ("", "-p", name), (job_id, "-p", name), (job_id, "--status", "failed")):
        fanpost.error("erase", *arguments, "--yes", code=2)
    assert stored_ids(gateway, pipeline) == [job_id]


def test_retention_is_set_shown_exported_applied_and_removed(fanpost, gateway, name):
    id_ = fanpost.json("pipelines", "create", name, "--retention-days", "30", "--body-retention-days", "0")["id"]

    def retention():
        stored = gateway.call("GET", f"/pipelines/{id_}")
        return stored["retentionDays"], stored["bodyRetentionDays"]

    assert re.search(r"Keep jobs .days. +30\nKeep bodies .days. +0\n", fanpost("pipelines", "show", name))
    exported = fanpost("export", name)
    assert yaml.safe_load(exported)["pipelines"][0]["bodyRetentionDays"] == 0
    fanpost("pipelines", "update", name, "--set", "bodyRetentionDays=null")
    assert retention() == (30, None)
    assert "+ bodyRetentionDays: 0" in fanpost("apply", "-", stdin=exported)
    assert retention() == (30, 0)
    fanpost("apply", "-", stdin=f"pipelines: [{{name: {name}}}]")
    assert retention() == (None, None)


def test_a_job_whose_bodies_were_dropped_says_so(fanpost, gateway, receiver, name):
    job_id = gateway.send(gateway.pipeline(receiver.endpoint(), name=name, bodyRetentionDays=0))
    gateway.job_when(job_id, lambda job: job["bodiesDroppedAt"])
    assert "bodies dropped" in fanpost("jobs", "list", "-p", name)
    assert re.search(r"Bodies dropped +\d.*Payload .dropped.*were dropped", fanpost("jobs", "show", job_id), re.DOTALL)
    for command in (("replay", "--all"), ("jobs", "payload"), ("jobs", "result")):
        assert "were dropped" in fanpost.error(*command, job_id)
