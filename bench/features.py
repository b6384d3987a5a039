"""What single features cost."""

import asyncio
import hmac
import time
from contextlib import suppress
from functools import partial
from statistics import median

from bench import bodies
from bench.bodies import SMALL, numbered
from bench.endpoints import MockSubscriber, Sender
from bench.scenarios import MASK, create, latency, report, throughput, timed
from bench.systems import fanpost
from shared.actions.plan import Plan
from shared.actions.process import Webhook, process
from shared.body.reading import JSON, Body
from shared.expressions.work_limit import unlimited
from shared.ids import new_id
from shared.model.action import Action

GITHUB = {"source": {"provider": "github", "secret": "bench"}}
ITEM_SCHEMA = {"type": "object", "required": ["sku"], "properties": {"qty": {"type": "integer"}}}
ACTIONS = {
    "validate": ("validate", {"requiredFields": ["user", "items.sku"]}),
    "validate with a schema": ("validate", {"schema": {"properties": {"items": {"items": ITEM_SCHEMA}}}}),
    "mask one field": ("mask", {"fields": ["user"]}),
    "mask in every item": ("mask", {"fields": ["note"]}),
    "transform in every item": ("transform", {"fields": ["items.sku"], "lowercase": True}),
    "enrich": ("enrich", {"addTimestamp": True, "addRequestId": True}),
    "filter": ("filter", {"when": "body.user == 'ada'"}),
    "reshape": ("reshape", {"expression": "{who: body.user, skus: body.items[].sku}"}),
    "template": ("template", {"template": '{"text": "{{ body.user }} ordered {{ body.items | length }} items"}'}),
    "template over every item": (
        "template",
        {"template": '{"text": "{% for item in body.items %}{{ item.qty }} of {{ item.sku }}, {% endfor %}"}'},
    ),
}


def github_headers(number, body):
    signature = hmac.digest(b"bench", body, "sha256").hex()
    return f"x-github-event: push\r\nx-github-delivery: {number}\r\nx-hub-signature-256: sha256={signature}\r\n"


async def share(name, runs, plain, loaded):
    """Measures, in alternating runs, the share of the throughput that is left when a feature is switched on."""
    pairs = [((await plain())["per_s"], (await loaded())["per_s"]) for _ in range(runs)]
    without, with_it = (median(each) for each in zip(*pairs, strict=True))
    report(name, without=without, with_it=with_it, percent=round(100 * with_it / without))


async def presets(options):
    sending = {"samples": bodies.github(options.payloads), "headers_for": github_headers}
    with fanpost() as api:
        await share(
            "github preset",
            options.runs,
            lambda: throughput(api, 5000, 3, settings=MASK, **sending),
            lambda: throughput(api, 5000, 3, settings=MASK | GITHUB, **sending),
        )


async def observation(options):
    """Measures the cost of a metrics scrape every 5 s, and of an open dashboard's calls every 2 s."""

    async def poll(api, interval_s, *paths):
        while True:
            for path in paths:
                (await asyncio.to_thread(api.request, "GET", path)).raise_for_status()
            await asyncio.sleep(interval_s)

    async def observed(api):
        polling = asyncio.gather(poll(api, 5, "/metrics"), poll(api, 2, "/overview", "/jobs"))
        figures = await throughput(api, 25_000, 1)
        polling.cancel()
        with suppress(asyncio.CancelledError):
            await polling
        return figures

    with fanpost() as api:
        await share("metrics and dashboard", options.runs, lambda: throughput(api, 25_000, 1), lambda: observed(api))


async def refusals(_):
    with fanpost() as api:
        url = create(api, [], GITHUB)["url"]

        async def flood():
            await Sender([url], numbered(SMALL)).send(range(24_000), 16, rate=3000)
            ((rows, size),) = api.query("select count(*), pg_total_relation_size('rejections') from rejections")
            return {"rows": rows, "table_kb": size // 1000}

        alone = await latency(api)
        report(
            "3,000 refusals a second",
            alone=alone,
            beside=await latency(api, meanwhile=lambda: asyncio.ensure_future(flood())),
        )


async def large_bodies(_):
    samples = [bodies.of_size(22 * 10**6)]
    for count in (1, 20):
        with fanpost() as api:

            async def send_large(api=api, count=count):
                await asyncio.sleep(1)
                async with MockSubscriber() as subscriber:
                    body = numbered(samples)
                    sender = Sender([create(api, subscriber.urls(1), MASK)["url"]], body, timeout_s=60)
                    figures = await timed(api, subscriber, sender, count, 1, connections=count)
                return {"body_mb": round(len(body(0)) / 1e6, 1), "peak_mb": figures["peak_mb"]}

            small = await latency(api, 600 + 40 * count, lambda: asyncio.ensure_future(send_large()))
            report(f"small webhooks beside {count} masked large", **small)


async def actions(_):
    for name, (kind, config) in ACTIONS.items():
        plan, figures = Plan.of([Action(type=kind, config=config)], {}), {}
        for label, size_bytes, repeats in (("1 KB", 10**3, 1001), ("10 KB", 10**4, 301), ("10 MB", 10**7, 3)):
            body = Body(bodies.of_size(size_bytes).encode(), JSON)
            webhook, times_s = Webhook(new_id(), body, '{"headers":{},"query":{},"eventType":null}'), []
            for _ in range(repeats):
                started = time.perf_counter()
                assert not unlimited(partial(process, plan, webhook)).stop
                times_s.append(time.perf_counter() - started)
            figures[label] = round(median(times_s) * 1e6 / (len(body.data) / 1000), 1)
        report(name, us_per_kb=figures)
