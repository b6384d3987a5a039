import json
import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.dashboard.visitor import LONG_NUMBER, MARKUP
from tests.harness.receiver import respond

ONCE = {"maxAttempts": 1}


def test_a_job_shows_its_payload_exactly_and_markup_as_text(visitor, gateway, receiver):
    endpoint = receiver.endpoint(respond(500, text=f"answer {MARKUP}"))
    retry = {"initialDelaySeconds": 3600}
    pipeline = gateway.pipeline(
        endpoint, name=f"name {MARKUP}", retry=retry, actionType="enrich", actionConfig={"set": {"added": []}}
    )
    members = f'"n": {LONG_NUMBER}, "n": 1.10, "2": 1e400, "1": {json.dumps(MARKUP + "]},")}, "\\\\": {{}}'
    visitor.open(f"/jobs/{gateway.send(pipeline, f'{{{members}}}'.encode())}")
    visitor.sees(f"name {MARKUP}", f"answer {MARKUP}", "Attempt 1500Internal Server Error", "will be retried.until")
    expect(visitor.field("Payload")).to_have_text(f"{{ {members} }}")
    expect(visitor.field("Result")).to_have_text(f'{{ {members}, "added": [] }}')


@pytest.mark.parametrize("body", [MARKUP.encode(), bytes(range(256)), b"\0\0\x001"], ids=["text", "binary", "utf-32"])
def test_a_body_that_is_not_json_downloads_as_it_came(visitor, gateway, body):
    visitor.open(f"/jobs/{gateway.send(gateway.pipeline(), body, content_type='application/octet-stream')}")
    with visitor.page.expect_download() as download:
        visitor.press("Download payload")
    assert download.value.path().read_bytes() == body
    visitor.sees("same as the payload")


def test_a_25_mb_payload_is_shown_a_portion_at_a_time(visitor, gateway):
    job_id = gateway.send(gateway.pipeline(), [{"number": number, "text": "x" * 220} for number in range(100_000)])
    visitor.open(f"/jobs/{job_id}")
    payload = visitor.field("Payload")
    expect(payload).to_contain_text('"number": 50,')
    expect(payload).not_to_contain_text('"number": 100,')
    visitor.button("Show more").first.click()
    expect(payload).to_contain_text('"number": 100,')

    gateway.finished(job_id)
    visitor.sees_after_refreshing("StatusFiltered")
    visitor.requests.clear()
    for _ in range(2):
        with visitor.page.expect_response(re.compile(r"/jobs\?")):
            visitor.page.clock.run_for(30_000)
    assert [url for url in visitor.requests if job_id in url] == []


def test_the_live_list_leaves_selection_and_typing_alone(visitor, gateway):
    pipeline = gateway.pipeline()
    first = gateway.send(pipeline)
    visitor.open(f"/jobs?pipelineId={pipeline['id']}")
    link = visitor.page.get_by_role("link", name=first)
    visitor.field("Find a job").fill("half typed")
    link.focus()
    link.select_text()
    second = gateway.send(pipeline)
    visitor.skip_to_next_refresh()
    visitor.sees(second)
    expect(link).to_be_focused()
    expect(visitor.field("Find a job")).to_have_value("half typed")
    assert visitor.page.evaluate("String(getSelection())") == first


def test_a_paused_list_stands_still_until_it_is_resumed(visitor, gateway):
    pipeline = gateway.pipeline()
    visitor.open(f"/jobs?pipelineId={pipeline['id']}")
    visitor.press("Pause")
    job_id = gateway.finished(gateway.send(pipeline))["id"]
    visitor.requests.clear()
    visitor.page.clock.run_for(60_000)
    expect(visitor.main).not_to_contain_text(job_id)
    assert [url for url in visitor.requests if "/jobs" in url] == []
    visitor.press("Resume")
    visitor.sees(job_id)


def test_filters_and_the_page_are_kept_in_the_url(visitor, gateway):
    pipeline = gateway.pipeline(actionType="validate", actionConfig={"requiredFields": ["id"]})
    oldest_failed = gateway.send(pipeline, {})
    gateway.send_many(pipeline, [{"id": 1}] + [{}] * 50)
    gateway.settled(pipeline)
    visitor.open("/jobs")
    visitor.pick("Pipeline", pipeline["name"])
    visitor.field("Status").select_option("failed")
    visitor.field("Since").fill("2020-01-01T09:00")
    visitor.sees("51 jobs")
    visitor.press("Older")
    expect(visitor.page).to_have_url(re.compile("status=failed&since=2020-01-01T00%3A00.*cursor="))
    visitor.page.reload()
    expect(visitor.page.locator("tbody tr")).to_contain_text(oldest_failed)
    expect(visitor.field("Since")).to_have_value("2020-01-01T09:00")


def test_a_job_is_found_by_its_delivery_id(visitor, gateway):
    delivery_id = str(uuid.uuid4())
    job_id = gateway.send(gateway.pipeline(), headers={"Idempotency-Key": delivery_id})
    visitor.open("/")
    visitor.page.keyboard.type(f"/{delivery_id}\n")
    visitor.sees(job_id, "Payload")
    visitor.page.keyboard.type("/unheard of\n")
    expect(visitor.field("Search jobs")).to_have_value("unheard of")


def test_a_replayed_job_shows_its_new_attempt(visitor, gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint(400, 200), retry=ONCE)
    visitor.open(f"/jobs/{gateway.finished(gateway.send(pipeline))['id']}")
    visitor.press("Replay…")
    visitor.sees("1 job will be replayed.")
    assert len(endpoint.requests) == 1
    visitor.press("Replay")
    visitor.sees("Attempt 2200Delivered", "Completed")


def test_many_jobs_are_counted_before_they_are_replayed(visitor, gateway, receiver):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint(400, 400, 400, 200), retry=ONCE)
    ids = gateway.send_many(pipeline, [{}] * 3)
    gateway.settled(pipeline)
    visitor.open(f"/pipelines/{pipeline['id']}")
    visitor.press("Replay…")
    visitor.field("Jobs").select_option("completed")
    visitor.sees("There is nothing to replay.")
    expect(visitor.button("Replay")).to_be_disabled()
    visitor.field("Jobs").select_option("failed")
    visitor.sees("3 jobs will be replayed.")
    assert len(endpoint.requests) == 3
    visitor.press("Replay")
    assert sorted(request.job_id for request in endpoint.wait(6)[3:]) == sorted(ids)
