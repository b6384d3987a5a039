import uuid

from playwright.sync_api import expect

MASK = {"type": "mask", "config": {"fields": ["password"]}}
IGNORE_WHEN = "Send even where a subscriber's condition excludes the job (ignoreWhen)"


def test_disabling_counts_the_backlog_which_then_reads_cancelled_and_can_be_replayed(visitor, gateway, receiver):
    pipeline = gateway.pipeline({"url": (endpoint := receiver.endpoint()).url, "paused": True})
    (subscriber,) = pipeline["subscribers"]
    visitor.open(f"/subscribers/{subscriber['id']}")
    ids = [gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])["id"] for _ in range(2)]
    visitor.press("Disable…")
    visitor.sees("This cancels its backlog, which is now 2 deliveries.")
    visitor.press("Disable subscriber")
    expect(visitor.button("Enable")).to_be_visible()
    job = gateway.job_when(ids[0], lambda job: job["status"] == "cancelled")
    visitor.go(f"/jobs/{job['id']}")
    visitor.sees("StatusCancelled", job["reason"])
    expect(visitor.page.locator(".delivery")).to_contain_text(job["subscribers"][0]["reason"])

    visitor.go(f"/jobs?pipelineId={pipeline['id']}")
    visitor.field("Status").select_option("cancelled")
    visitor.sees("2 jobs", job["reason"])
    gateway.change_subscriber(subscriber, disabled=False, paused=False)
    visitor.press("Replay…")
    visitor.sees("2 jobs will be replayed.")
    visitor.press("Replay")
    assert sorted(request.job_id for request in endpoint.wait(2)) == ids


def test_a_skipped_subscriber_has_its_reason_and_gets_the_job_only_by_choice(visitor, gateway, receiver):
    endpoint = receiver.endpoint()
    pipeline = gateway.pipeline({"url": endpoint.url, "name": "Acme", "when": "body.customer == 'acme'"})
    job = gateway.finished(gateway.send(pipeline, {"customer": "other"}))
    (skipped,) = job["skipped"]
    visitor.open(f"/jobs/{job['id']}")
    visitor.sees("StatusFiltered", job["reason"], "Nothing was sent", "SkippedAcme", skipped["reason"])
    expect(visitor.main).not_to_contain_text("0 subscribers")
    expect(visitor.field("Result")).to_contain_text("other")
    visitor.press("Send…")
    refusal = gateway.call("POST", f"/jobs/{job['id']}/replay", {"subscriberId": skipped["subscriberId"]})
    visitor.sees(f"There is nothing to replay. {refusal['reason']}")
    expect(visitor.button("Replay")).to_be_disabled()
    visitor.field(IGNORE_WHEN).check()
    visitor.sees("1 job will be replayed.")
    visitor.press("Replay")
    assert endpoint.one().job_id == job["id"]


def test_a_subscribers_skipped_jobs_are_listed_and_backfilled_only_by_choice(visitor, gateway, receiver):
    pipeline = gateway.pipeline({"url": (endpoint := receiver.endpoint()).url, "when": "body.never"})
    job_id = gateway.finished(gateway.send(pipeline))["id"]
    visitor.open(f"/subscribers/{pipeline['subscribers'][0]['id']}")
    visitor.follow("Never sent")
    visitor.sees(job_id)
    visitor.press("Backfill…")
    visitor.sees("There is nothing to backfill.")
    visitor.field(IGNORE_WHEN).check()
    visitor.sees("1 job will be sent.")
    visitor.press("Backfill")
    assert endpoint.one().job_id == job_id


def test_a_replay_that_finds_nothing_after_its_count_says_why(visitor, gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint())
    job_id = gateway.finished(gateway.send(pipeline))["id"]
    visitor.open(f"/jobs/{job_id}")
    visitor.press("Replay…")
    visitor.field("Send").select_option("all")
    visitor.sees("1 job will be replayed.")
    gateway.change_subscriber(pipeline["subscribers"][0], disabled=True)
    visitor.press("Replay")
    reason = gateway.call("POST", f"/jobs/{job_id}/replay", {"all": True, "dryRun": True})["reason"]
    expect(visitor.page.get_by_role("alert")).to_have_text(reason)


def test_a_subscriber_beyond_the_listed_skipped_ones_is_looked_up(visitor, gateway, receiver):
    pipeline = gateway.pipeline(*({"url": f"{receiver.url}/{n}", "when": "body.never"} for n in range(101)))
    job = gateway.finished(gateway.send(pipeline))
    (unlisted,) = {each["id"] for each in pipeline["subscribers"]} - {each["subscriberId"] for each in job["skipped"]}
    visitor.open(f"/jobs/{job['id']}")
    visitor.sees("100 of 101 subscribers")
    visitor.press("Show one subscriber…")
    visitor.field("Subscriber id").fill(unlisted)
    visitor.press("Show")
    expect(visitor.page.locator(".lines a")).to_have_count(1)
    expect(visitor.page.locator(".lines a")).to_have_attribute("href", f"#/subscribers/{unlisted}")


def test_a_job_shows_kept_elements_and_repeats(visitor, gateway, receiver):
    pipeline = gateway.pipeline({"url": receiver.endpoint().url, "when": "body.paid"})
    body, headers = [{"paid": True}, {"paid": False}, {"paid": True}], {"Idempotency-Key": uuid.uuid4().hex}
    job_id = gateway.finished(gateway.send(pipeline, body, headers=headers))["id"]
    assert gateway.post(pipeline, body, headers=headers).json()["duplicate"]
    gateway.job_when(job_id, lambda job: job["repeatCount"])
    visitor.open(f"/jobs?pipelineId={pipeline['id']}")
    visitor.sees("1 repeat")
    visitor.follow(job_id)
    visitor.sees("Repeated by the sender1 time, last on", "Its condition kept 2 elements of the array: [0], [2].")


def test_a_payload_that_is_withheld_or_incomplete_says_so(visitor, gateway):
    stoppers = [("reshape", {"expression": "{password: abs(body.pin)}"}), ("filter", {"when": "body.never"})]
    visitor.open("/jobs")
    for type_, config in stoppers:
        pipeline = gateway.pipeline(actions=[{"type": type_, "config": config}, MASK])
        job = gateway.finished(gateway.send(pipeline, {"pin": "x", "password": "p"}))
        visitor.go(f"/jobs/{job['id']}")
        visitor.sees(job["payloadNote"], job["error"] or job["reason"])


def test_a_body_that_a_later_mask_cannot_read_is_withheld_as_a_result_too(visitor, gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint())
    job_id = gateway.finished(gateway.send(pipeline, b"<password>p</password>", content_type="text/xml"))["id"]
    gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"actions": [MASK]})
    visitor.open(f"/jobs/{job_id}")
    visitor.sees(f"PayloadWithheld{gateway.job(job_id)['payloadNote']}", "ResultWithheld")


def test_a_dry_run_says_why_nothing_would_be_sent(visitor, gateway, receiver):
    path = f"/pipelines/{gateway.pipeline({'url': receiver.endpoint().url, 'when': 'body.paid'})['id']}"
    visitor.open(path)
    visitor.field("Payload").fill('{"paid": false}')
    visitor.press("Run")
    reason = gateway.call("POST", f"{path}/test", {"payload": {"paid": False}})["reason"]
    visitor.sees("FilteredNothing would be sent.", reason)
    expect(visitor.field("Dry run result")).to_have_text('{ "paid": false }')
    visitor.field("Payload").fill('[{"paid": false}, {"paid": true}]')
    visitor.press("Run")
    visitor.sees("Would go to 1 subscriber", "kept 1 element of the array: [1].")
