"""What people do by hand, timed through the API, the command line and the dashboard, at usual and tenfold size."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from statistics import median
from types import SimpleNamespace

from playwright.sync_api import sync_playwright

from bench.history import seconds
from bench.scenarios import report
from bench.systems import fanpost
from tests.dashboard.conftest import BROWSERS, OFFLINE_FLAGS
from tests.harness.waiting import until

MASK = {"type": "mask", "config": {"fields": ["email"]}}


def _own_actions(number):
    return [MASK, {"type": "template", "config": {"template": f'{{"to": {number}, "order": {{{{ body.order }}}}}}'}}]


def _fill(api, scale):
    """Every subscriber pulls, and nobody fetches, so all deliveries wait."""
    customers = [
        {"name": f"customer-{n}", "actions": [MASK], "subscribers": [{"name": "crm", "pull": True}]}
        for n in range(200 * scale)
    ]
    api.call("POST", "/pipelines/apply", {"pipelines": customers})
    for number in range(20 * scale):
        api.call("POST", "/keys", {"name": f"key-{number}", "role": "viewer"})
    wide = api.pipeline(
        *({"name": f"own-{n}", "pull": True, "actions": _own_actions(n)} for n in range(20 * scale)), name="wide"
    )
    busy = api.pipeline({"name": "worker", "pull": True, "orderKey": "account"}, name="busy", actions=[MASK])
    api.send_many(busy, [{"order": f"ORD-{n}", "account": n % 50, "email": "e"} for n in range(2000 * scale)], 64)
    body = {"order": 1, "items": [{"sku": f"SKU-{n}", "email": "buyer@example.com"} for n in range(1000 * scale)]}
    job_id = api.send(wide, body)
    until(
        lambda: not api.query("select from pending_jobs union all select from open_deliveries where state <> 'held'"),
        120,
    )
    late = api.call("POST", f"/pipelines/{busy['id']}/subscribers", {"name": "late", "pull": True, "actions": [MASK]})
    worker = busy["subscribers"][0]["id"]
    return SimpleNamespace(wide=wide["id"], busy=busy["id"], worker=worker, late=late["id"], job=job_id, body=body)


def _tasks(ids):
    """Returns each task's call, its command and its page, where it has them."""
    search, dry = f"/jobs?pipelineId={ids.busy}&q=ORD-77", {"dryRun": True}
    return {
        "overview": (("GET", "/overview"), "status", "/"),
        "list pipelines": (("GET", "/pipelines"), "pipelines list", "/pipelines"),
        "list subscribers": (("GET", "/subscribers"), "subscribers list", "/subscribers"),
        "show a pipeline": (("GET", f"/pipelines/{ids.wide}"), "pipelines show wide", f"/pipelines/{ids.wide}"),
        "edit a pipeline": (
            ("PATCH", f"/pipelines/{ids.wide}", {"retentionDays": 9} | dry),
            "pipelines update wide --retention-days 9",
            f"/pipelines/{ids.wide}/edit",
        ),
        "show a subscriber": (
            ("GET", f"/subscribers/{ids.worker}/activity"),
            "subscribers show worker",
            f"/subscribers/{ids.worker}",
        ),
        "show a job": (("GET", f"/jobs/{ids.job}"), f"jobs show {ids.job}", f"/jobs/{ids.job}"),
        "try actions": (("POST", f"/pipelines/{ids.wide}/test", {"payload": ids.body}), "pipelines test wide -", None),
        "search": (("GET", search), "jobs list --pipeline busy --search ORD-77", search),
        "count a backfill": (("POST", f"/subscribers/{ids.late}/backfill", dry), "backfill late --dry-run", None),
        "count a cancel": (
            ("POST", f"/subscribers/{ids.worker}/cancel", dry),
            "cancel --subscriber worker --dry-run",
            None,
        ),
        "count an erasure": (
            ("POST", f"/pipelines/{ids.busy}/erase", {"q": "ORD-77"} | dry),
            "erase --pipeline busy --search ORD-77 --dry-run",
            None,
        ),
        "list keys": (("GET", "/keys"), "keys list", "/keys"),
        "read the audit log": (("GET", "/audit"), "audit", "/audit"),
        "export": (None, "export", None),
        "doctor": (None, "doctor", None),
    }


def _median_ms(work):
    return round(median(seconds(work) for _ in range(3)) * 1000)


def _run(api, words, body):
    command = [sys.executable, "-m", "fanpost", *words.split(), "--data-dir", api.directory]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FANPOST_")}
    subprocess.run(command, input=body, env=environment, capture_output=True, check=True)


def _open(page, api, path):
    """Returns once the page has its content, and the browser has drawn it."""
    page.evaluate(
        """async (address) => {
            const main = document.querySelector("main");
            main.replaceChildren();
            history.replaceState(null, "", address);
            dispatchEvent(new HashChangeEvent("hashchange", { oldURL: location.href }));
            do await new Promise(requestAnimationFrame); while (!main.querySelector("h1"));
            await new Promise(requestAnimationFrame);
        }""",
        f"{api.url}/ui/#{path}",
    )


def _time_tasks(scale):
    with fanpost() as api, sync_playwright() as playwright:
        ids = _fill(api, scale)
        program = next(filter(None, map(shutil.which, BROWSERS)))
        page = playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS).new_page()
        page.goto(f"{api.url}/ui/")
        page.get_by_label("API key", exact=True).fill(api.key)
        page.keyboard.press("Enter")
        page.wait_for_selector("main[tabindex] h1")
        for name, (call, words, path) in _tasks(ids).items():
            ways = {
                "api_ms": call and partial(api.call, *call),
                "cli_ms": partial(_run, api, words, json.dumps(ids.body).encode()),
                "dashboard_ms": path and partial(_open, page, api, path),
            }
            report(f"{name} at scale {scale}", **{way: _median_ms(work) for way, work in ways.items() if work})


async def interfaces(_):
    for scale in (1, 10):
        await asyncio.to_thread(_time_tasks, scale)  # Playwright needs a thread without a running event loop.
