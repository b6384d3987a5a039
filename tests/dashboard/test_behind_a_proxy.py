from playwright.sync_api import expect

from tests.dashboard.proxy import Proxy


def test_a_phone_finds_and_replays_a_job_through_a_prefix_and_two_replicas(visitor, new_gateway, receiver):
    gateway = new_gateway()
    replicas = {gateway.url, gateway.add("ingest").url}
    pipeline = gateway.pipeline(endpoint := receiver.endpoint(400, 200), retry={"maxAttempts": 1})
    job_id = gateway.finished(gateway.send(pipeline, b'{"order": "A-1042"}'))["id"]
    page = visitor.page
    page.set_viewport_size({"width": 340, "height": 700})
    with Proxy(gateway.key, *replicas) as visitor.gateway:
        visitor.open("/jobs")
        assert visitor.field("Since").bounding_box()["width"] > 220
        visitor.pick("Pipeline", pipeline["name"])
        visitor.field("Search jobs").fill("a-1042")
        visitor.press("Search")
        visitor.sees("1 job found")
        visitor.press("Replay…")
        visitor.sees("1 job will be replayed.")
        assert page.locator("dialog").evaluate("dialog => dialog.scrollWidth === dialog.clientWidth")
        visitor.press("Replay")
        visitor.sees("Replay done for 1 job.")
        visitor.follow(job_id)
        with page.expect_download() as download:
            visitor.press("Download result")
        assert download.value.path().read_bytes() == endpoint.wait(2)[1].body
        assert download.value.suggested_filename == f"{job_id}-result.json"
        visitor.follow("Operations")
        visitor.sees("1 of 1 job")
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        assert {replica for replica, path in visitor.gateway.served if not path.startswith("/ui")} == replicas
        page.goto(f"{visitor.gateway.url}/ui/icon.svg")  # The dashboard would go on polling a proxy that is gone.


def test_trouble_stands_above_every_page_until_it_is_over(visitor, new_gateway):
    gateway, banner = new_gateway(roles=["ingest", "splitter"]), visitor.field("Trouble")
    visitor.expected_failures.append("502")
    with Proxy(gateway.key, gateway.url) as proxy:
        visitor.gateway = proxy
        visitor.open("/pipelines/new")
        expect(banner).to_have_text("No notifier is running. Nothing is delivered until one starts.")

        gateway.role("ingest").stop()
        visitor.go("/subscribers")
        visitor.sees("This page could not be loaded")
        visitor.sees_after_refreshing("Check that ingest is running. This page has been out of date since")
        gateway.role("ingest").start()
        gateway.add("notifier")
        gateway.role("ingest").wait_ready()
        visitor.sees_after_refreshing("No subscribers yet")
        expect(banner).to_be_empty()

        proxy.stall("/subscribers")
        visitor.sees_after_refreshing("Fanpost is slow to answer. This page has been out of date since")
        visitor.page.clock.fast_forward(25_000)
        proxy.release()
        expect(banner).to_be_empty()
        with visitor.page.expect_request("**/subscribers?*", timeout=10_000):
            visitor.page.clock.fast_forward(15_000)
        visitor.page.goto(f"{proxy.url}/ui/icon.svg")
