from tests.dashboard.firefox import ENTER, firefox
from tests.dashboard.proxy import Proxy
from tests.harness.waiting import until

HALF_DATE_IS_NAMED = "!document.querySelector('.moment small').hidden"


def test_a_job_is_found_and_replayed_and_every_page_opens(gateway, receiver, tmp_path):
    pipeline = gateway.pipeline(endpoint := receiver.endpoint(400, 200), retry={"maxAttempts": 1})
    job_id = gateway.finished(gateway.send(pipeline, {"order": "A-1042"}))["id"]
    with Proxy(gateway.key, gateway.url) as proxy, firefox(tmp_path, proxy.port) as browser:
        browser.open(f"{proxy.url}/ui/#/jobs")
        browser.click("[type=password]")
        browser.type(gateway.key + ENTER)
        browser.click("[role=combobox]")
        browser.type(pipeline["id"])
        browser.click("li[aria-selected=true]", pipeline["name"])
        browser.click("[name=q]")
        browser.type(f"a-1042{ENTER}")
        browser.sees("1 job found")
        browser.click("label", "Since")
        browser.type("0102")
        browser.click("h1")
        until(lambda: browser.evaluate(HALF_DATE_IS_NAMED)["value"])
        browser.click("a", job_id)
        browser.click("button", "Replay it…")
        browser.sees("1 job will be replayed.")
        browser.click("dialog .primary")
        assert endpoint.wait(2)[1].job_id == job_id
        pages = {
            "/": "Median latency",
            "/pipelines": "Each joins a source URL",
            "/pipelines/new": "Create pipeline",
            f"/pipelines/{pipeline['id']}": "Requests that made no job",
            "/subscribers": "The URLs, queues and programs that get webhooks.",
            f"/subscribers/{pipeline['subscribers'][0]['id']}": "Success rate",
            "/operations": "1 of 1 job",
        }
        for path, text in pages.items():
            browser.evaluate(f"location.hash = '{path}'")
            browser.sees(text)
        assert browser.errors == []
