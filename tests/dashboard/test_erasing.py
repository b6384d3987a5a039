"""Erasure, and how long jobs and their bodies are kept."""

from playwright.sync_api import expect


def job_ids(gateway, pipeline):
    return {job["id"] for job in gateway.call("GET", f"/jobs?pipelineId={pipeline['id']}")}


def test_an_erased_job_leaves_every_screen(visitor, colleague, gateway):
    pipeline = gateway.pipeline()
    erased, kept = (gateway.finished(gateway.send(pipeline, {"name": name}))["id"] for name in ("ada", "bo"))
    for each in (colleague, visitor):
        each.expected_failures.append("404")
        each.open(f"/jobs/{erased}")
    visitor.press("Erase…")
    visitor.sees("Erasing cannot be undone.")
    visitor.press("Erase job")
    visitor.sees("Job erased.", kept)
    assert job_ids(gateway, pipeline) == {kept}
    colleague.sees_after_refreshing("Check the id.")
    assert '"ada"' not in colleague.everything()


def test_a_list_erases_exactly_what_it_shows(visitor, gateway):
    pipeline, other = gateway.pipeline(), gateway.pipeline()
    gateway.send_many(pipeline, [{"name": "ada-lane"}] * 2)
    kept, elsewhere = gateway.send(pipeline, {"name": "bo"}), gateway.send(other, {"name": "ada-lane"})
    gateway.settled(pipeline)
    visitor.open("/jobs")
    expect(visitor.button("Erase…")).to_have_count(0)
    visitor.go(f"/jobs?pipelineId={pipeline['id']}&status=failed")
    expect(visitor.button("Erase…")).to_be_disabled()
    visitor.go(f"/jobs?pipelineId={pipeline['id']}&q=ada-lane")
    visitor.sees("2 jobs found")
    later = gateway.finished(gateway.send(pipeline, {"name": "ada-lane"}))["id"]
    visitor.press("Erase…")
    visitor.sees("Containingada-lane", "Erasing cannot be undone.", "2 jobs will be erased.")
    with visitor.page.expect_request("**/erase") as confirmed:
        visitor.press("Erase")
    assert confirmed.value.headers["idempotency-key"]
    visitor.sees("2 of 2 jobs")
    assert (job_ids(gateway, pipeline), job_ids(gateway, other)) == ({kept, later}, {elsewhere})
    visitor.go("/operations")
    visitor.sees(f"Erase in {pipeline['name']}")


def test_an_erasure_that_finds_nothing_says_what_a_search_cannot_see(visitor, gateway):
    pipeline = gateway.pipeline(actions=[{"type": "mask", "config": {"fields": ["name"]}}])
    gateway.finished(gateway.send(pipeline, {"name": "ada-lane"}))
    visitor.open(f"/jobs?pipelineId={pipeline['id']}&q=ada-lane")
    visitor.press("Erase…")
    visitor.sees("There is nothing to erase.", "A filter never matches a masked value")
    expect(visitor.button("Erase")).to_be_disabled()


def test_an_erasure_from_an_older_page_spares_what_arrives_after_its_count(visitor, gateway):
    pipeline = gateway.pipeline()
    newest = max(gateway.send_many(pipeline, [{}] * 3))
    visitor.open(f"/jobs?pipelineId={pipeline['id']}&cursor={newest}")
    visitor.press("Erase…")
    visitor.sees("This covers every page of the list.", "3 jobs will be erased.")
    later = gateway.send(pipeline)
    visitor.press("Erase")
    visitor.sees("3 of 3 jobs")
    assert job_ids(gateway, pipeline) == {later}


def test_retention_takes_zero_and_is_removed_by_clearing_it(visitor, gateway):
    visitor.open(f"/pipelines/{gateway.pipeline()['id']}/edit")
    visitor.field("Keep jobs (days)").fill("7")
    visitor.field("Keep bodies (days)").fill("0")
    visitor.press("Save settings")
    visitor.sees("Jobs are deleted 7 days after they end. Bodies are dropped once a job has succeeded.")
    visitor.follow("Settings")
    expect(visitor.field("Keep bodies (days)")).to_have_value("0")
    visitor.field("Keep bodies (days)").fill("")
    visitor.press("Save settings")
    visitor.sees("Jobs are deleted 7 days")
    expect(visitor.main).not_to_contain_text("Bodies are dropped")
    assert visitor.changes == [{"retentionDays": 7, "bodyRetentionDays": 0}, {"bodyRetentionDays": None}]


def test_a_job_without_bodies_says_so_and_offers_nothing_that_needs_them(visitor, gateway, receiver):
    pipeline = gateway.pipeline(receiver.endpoint(), bodyRetentionDays=0)
    job_id = gateway.job_when(gateway.send(pipeline), lambda job: job["bodiesDroppedAt"])["id"]
    gateway.call("POST", f"/pipelines/{pipeline['id']}/subscribers", {"url": receiver.endpoint().url})
    visitor.open(f"/jobs?pipelineId={pipeline['id']}")
    visitor.sees("bodies dropped")
    visitor.follow(job_id)
    visitor.sees("were dropped, as its pipeline's bodyRetentionDays asks", "Skipped")
    expect(visitor.main.get_by_role("button")).to_have_text(["Erase…"])
    visitor.follow(pipeline["name"])
    visitor.field("Try on").select_option("latest")
    visitor.press("Run")
    visitor.sees("The latest job's bodies were dropped.")
