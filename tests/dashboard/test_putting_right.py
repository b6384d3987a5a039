import uuid

from playwright.sync_api import expect

from tests.harness.receiver import after
from tests.harness.waiting import until

ONCE = {"maxAttempts": 1}
LATER = {"initialDelaySeconds": 3600}


def tried(gateway, job_id, attempts=1):
    return gateway.job_when(job_id, lambda job: len(job["deliveries"]) >= attempts)["id"]


def test_a_job_with_a_success_and_a_retry_repeats_nothing(visitor, gateway, receiver):
    good, shaky = receiver.endpoint(), receiver.endpoint(500, 200)
    visitor.open(f"/jobs/{tried(gateway, gateway.send(gateway.pipeline(good, shaky, retry=LATER)), 2)}")
    visitor.press("Replay…")
    visitor.sees("There is nothing to replay.", "Retry it, to try what waits now.")
    with visitor.page.expect_response("**/replay") as counted:
        visitor.page.get_by_label("(reprocess)").check()
    assert counted.value.json()["data"]["count"] == 0
    visitor.press("Close")
    visitor.press("Retry it now…")
    visitor.sees("1 job will be tried now.")
    visitor.press("Retry now")
    visitor.sees_after_refreshing("StatusCompleted")
    assert (len(good.requests), len(shaky.requests)) == (1, 2)


def test_a_list_replays_only_its_rows_and_picks_no_pipeline(visitor, gateway, receiver):
    pipeline, key = gateway.pipeline(endpoint := receiver.endpoint(400), retry=ONCE), uuid.uuid4().hex
    gateway.send(pipeline)
    job_id = gateway.send(pipeline, headers={"Idempotency-Key": key})
    gateway.settled(pipeline)
    visitor.open(f"/jobs?deliveryId={key}")
    visitor.press("Replay…")
    visitor.sees("Choose a pipeline or a subscriber first.")
    visitor.press("Close")
    visitor.pick("Pipeline", pipeline["name"])
    visitor.press("Replay…")
    visitor.sees("1 job will be replayed.")
    visitor.press("Replay")
    assert endpoint.wait(3)[2].job_id == job_id

    gateway.settled(pipeline)
    visitor.go(f"/jobs?pipelineId={pipeline['id']}&paused=yes")
    gateway.finished(gateway.send(pipeline))
    visitor.press("Replay…")
    visitor.sees("2 jobs will be replayed.")


def test_a_replay_shows_progress_and_is_stopped_after_a_reload(visitor, gateway, receiver):
    endpoint = receiver.endpoint(*[400] * 5, after(60))
    pipeline = gateway.pipeline({"url": endpoint.url, "maxConcurrency": 1}, retry=ONCE)
    gateway.send_many(pipeline, [{}] * 5)
    gateway.settled(pipeline)
    visitor.open(f"/subscribers/{pipeline['subscribers'][0]['id']}")
    visitor.press("Replay…")
    visitor.sees("5 jobs will be replayed.")
    visitor.button("Replay").dblclick()
    visitor.sees("5 of 5 jobs", "still to be tried")
    expect(visitor.button("Stop")).to_be_visible()
    visitor.page.reload()
    visitor.follow("Operations")
    row = visitor.page.locator("tbody tr", has_text=f"Replay for one subscriber in {pipeline['name']}")
    row.get_by_role("button", name="Stop").click()
    expect(row).to_contain_text("Stopped")
    expect(row.get_by_role("button")).to_have_count(0)
    until(lambda: len(gateway.call("GET", f"/jobs?pipelineId={pipeline['id']}&deliveryStatus=waiting")) <= 1)


def test_a_failing_subscriber_shows_everywhere_and_its_backlog_is_cancelled(visitor, gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint(404), retry=LATER)
    path = f"/subscribers/{pipeline['subscribers'][0]['id']}"
    for job_id in gateway.send_many(pipeline, [{}] * 25):
        tried(gateway, job_id)
    visitor.open(path)
    visitor.sees_after_refreshing("StatusFailing")
    visitor.sees("Failing since", "HTTP 404", "Success rate0%of 25 recent attempts", "Waiting25")
    for elsewhere in ("/", f"/pipelines?q={pipeline['id']}", f"/pipelines/{pipeline['id']}"):
        visitor.go(elsewhere)
        expect(visitor.page.locator(".badge.failing").first).to_be_visible()
    visitor.go(path)
    visitor.page.get_by_role("link", name="oldest is").click()
    visitor.press("Cancel…")
    visitor.sees("25 jobs will have waiting deliveries cancelled.")
    visitor.press("Cancel deliveries")
    visitor.sees("25 of 25 jobs", "No job matches")


def test_failing_actions_show_on_the_overview_and_the_pipeline(visitor, gateway):
    pipeline = gateway.pipeline(actionType="validate", actionConfig={"requiredFields": ["id"]})
    gateway.send_many(pipeline, [{}] * 25)
    visitor.open("/")
    visitor.sees_after_refreshing(f"{pipeline['name']}Its actions fail since")
    visitor.follow(pipeline["name"])
    expect(visitor.page).to_have_title(f"{pipeline['name']} · Fanpost")
    visitor.follow("Open the last such job")
    visitor.sees("An action failed, so nothing was sent.", "Edit actions")


def test_an_ordered_wait_leads_to_its_cause_and_attempts_keep_their_url(visitor, gateway, receiver):
    old, new = receiver.endpoint(500), receiver.endpoint()
    pipeline = gateway.pipeline({"url": old.url, "ordered": True}, retry=LATER)
    first = tried(gateway, gateway.send(pipeline))
    visitor.open(f"/jobs/{gateway.job_when(gateway.send(pipeline), lambda job: job['advice'])['id']}")
    visitor.follow("Open the job that it waits for")
    visitor.sees(first)
    gateway.change_subscriber(pipeline["subscribers"][0], url=new.url)
    visitor.sees_after_refreshing("StatusCompleted")
    visitor.sees(f"Sent to {old.url}", f"Sent to {new.url}")
    gateway.call("POST", f"/jobs/{first}/replay", {"all": True})
    visitor.sees_after_refreshing("Attempt 3")


def test_a_double_click_pauses_once_and_the_advice_resumes(visitor, gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint())
    visitor.open(f"/subscribers/{pipeline['subscribers'][0]['id']}")
    visitor.button("Pause").dblclick(delay=100)
    visitor.sees("StatusPaused")
    visitor.go(f"/jobs/{gateway.job_when(gateway.send(pipeline), lambda job: job['advice'])['id']}")
    assert visitor.changes == [{"paused": True}]
    visitor.press("Resume subscriber")
    endpoint.one()


def test_a_replaced_source_url_leaves_the_screen_even_while_selected(visitor, gateway):
    pipeline = gateway.pipeline()
    visitor.open(f"/pipelines/{pipeline['id']}")
    visitor.page.get_by_text(pipeline["sourceUrl"]).select_text()
    visitor.sees_after_refreshing(gateway.call("POST", f"/pipelines/{pipeline['id']}/token/rotate")["sourceUrl"])
    assert pipeline["sourceToken"] not in visitor.everything()
