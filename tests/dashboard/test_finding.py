import re
import uuid

from playwright.sync_api import expect

from tests.dashboard.visitor import MARKUP


def test_text_is_searched_for_once_and_a_page_at_a_time(visitor, gateway):
    pipeline, order = gateway.pipeline(), f"order-{uuid.uuid4().hex}"
    oldest = gateway.send(pipeline, {"order": order})
    other = gateway.send(pipeline, {"order": "another"})
    gateway.send_many(pipeline, [{"order": order}] * 50)
    visitor.open("/")
    visitor.page.keyboard.type(f"/{order}\n")
    visitor.sees("50 jobs found. Searched back to")
    visitor.press("Search further back")
    visitor.sees(oldest, "1 job found before")
    expect(visitor.main).not_to_contain_text(other)
    visitor.requests.clear()
    visitor.page.clock.run_for(20_000)
    visitor.field("Search jobs").fill(MARKUP)
    assert [url for url in visitor.requests if "q=" in url] == []
    visitor.go(f"/jobs?pipelineId={pipeline['id']}")  # A search of all jobs might not end within one page.
    visitor.field("Search jobs").fill(MARKUP)
    visitor.press("Search")
    visitor.sees("No job matches")


def test_back_restores_filters_pause_and_scroll_position(visitor, gateway, receiver):
    name = uuid.uuid4().hex
    pipeline = gateway.pipeline({"url": receiver.endpoint().url, "name": name, "paused": True})
    gateway.job_when(gateway.send_many(pipeline, [{}] * 40, at_once=1)[-1], lambda job: job["subscribers"])
    page = visitor.page
    visitor.open("/jobs")
    visitor.field("Subscriber").fill(name[:12])
    expect(page.locator("li[aria-selected=true]")).to_contain_text(name)
    page.keyboard.press("Enter")
    visitor.field("Delivery").select_option("waiting")
    visitor.field("Period").select_option(label="Last hour")
    visitor.sees_after_refreshing("40 jobs")
    visitor.press("Pause")
    last = page.locator("tbody a").last
    last.scroll_into_view_if_needed()
    position = page.evaluate("new Promise((resolve) => requestAnimationFrame(() => resolve(scrollY)))")
    last.click()
    expect(page).to_have_title("Job · Fanpost")
    page.go_back()
    expect(visitor.button("Resume")).to_be_attached()
    expect(visitor.field("Subscriber")).to_have_value(name)
    expect(visitor.field("Period")).to_have_value("60")
    assert page.evaluate("scrollY") == position > 500


def test_half_a_date_is_named_and_blocks_a_count(visitor, gateway):
    visitor.open("/jobs")
    visitor.field("Since").press_sequentially("0102")
    message = visitor.page.get_by_text("Fill in both the date and the time.").first
    expect(message).to_be_visible()
    visitor.field("Period").select_option("60")
    expect(message).to_be_hidden()
    visitor.go(f"/pipelines/{gateway.pipeline()['id']}")
    visitor.press("Replay…")
    visitor.field("Accepted since").press_sequentially("0102")
    visitor.sees("Finish the date, or clear it")
    expect(visitor.button("Replay")).to_be_disabled()


def test_a_list_keeps_its_search_sort_and_page_and_corrects_a_page_past_the_end(visitor, gateway, receiver):
    stem = uuid.uuid4().hex
    gateway.pipeline(*({"url": f"{receiver.url}/{n}", "name": f"{stem}-{n:02}", "paused": n == 7} for n in range(30)))
    visitor.open(f"/subscribers?q={stem}&sort=name&offset=500")
    visitor.sees("26–30 of 30", f"{stem}-29")
    expect(visitor.page).to_have_url(re.compile("offset=25$"))
    visitor.field("Status").select_option("paused")
    expect(visitor.page.locator("tbody tr")).to_have_text([re.compile(f"{stem}-07")])
    visitor.page.go_back()
    visitor.sees("26–30 of 30")
    visitor.field("Search").fill(f"{stem}-1")
    expect(visitor.page.locator("tbody tr")).to_have_count(10)


def test_a_large_pipeline_opens_and_saves_without_loading_its_subscribers(visitor, gateway, receiver):
    url = receiver.endpoint().url
    pipeline = gateway.pipeline(*({"url": f"{url}/{n}", "name": f"n{n}.", "paused": True} for n in range(120)))
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["subscribers"])["id"]
    visitor.open(f"/pipelines/{pipeline['id']}")
    visitor.sees("120 subscribers", "1–10 of 120")
    visitor.follow("Settings")
    visitor.press("Delete…")
    visitor.sees("This cancels its backlog, which is now 120 deliveries.")
    visitor.page.keyboard.press("Escape")
    assert f"{gateway.url}/pipelines/{pipeline['id']}" not in visitor.requests
    visitor.field("Name").fill(uuid.uuid4().hex)
    visitor.press("Save settings")
    visitor.sees("Settings saved.")
    visitor.go(f"/jobs/{job_id}")
    visitor.sees("1–20 of 120")
    visitor.field("Search").fill("N117.")
    expect(visitor.page.locator(".delivery")).to_have_text([re.compile("n117")])
