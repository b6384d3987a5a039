"""The latency of a quiet pipeline, which gets 20 webhooks a second, while another is in trouble."""

import asyncio
import itertools
import json
import random
import socket
import tempfile
import time
from pathlib import Path

from bench.bodies import SMALL, numbered
from bench.endpoints import MockSubscriber, Sender
from bench.holds import wait_for_count
from bench.scenarios import FIRST, check, create, is_chosen, quantiles_ms, report, warm_up
from bench.systems import fanpost
from bench.usage import Usage

# Every process of the stack imports this. No lookup of such a name leaves the machine.
SITE = """
import socket, time
def look_up(host, *arguments, _real=socket.getaddrinfo, **options):
    if str(host).endswith(".hang.test"):
        time.sleep(10)
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    return _real(host, *arguments, **options)
socket.getaddrinfo = look_up
def hang(body, config):
    time.sleep(3600)
"""
MASK = {"actions": [{"type": "mask", "config": {"fields": ["password"]}}]}


async def beside(api, trouble, *, settings=MASK, body=SMALL, rate=20, **options):
    """Sends to the quiet pipeline for as long as the trouble lasts, and reports both. Options go to its subscribers."""
    async with MockSubscriber() as subscriber:
        urls = [each.replace("127.0.0.1", "localhost") for each in subscriber.urls(3)]
        url = create(api, urls, settings, **options)["url"]
        await warm_up(subscriber, url, 3, body, 30)
        sender = Sender([url], numbered(body))
        with Usage(api) as usage:
            troubled = asyncio.ensure_future(trouble)
            await sender.send(itertools.takewhile(lambda _: not troubled.done(), itertools.count(FIRST)), 4, rate)
            await subscriber.drained(len(sender.sent) * 3)
        check(api, subscriber, sender, 3)
    waits_s = [at - sender.sent[number] for (_, number), at in subscriber.arrived.items()]
    return quantiles_ms(waits_s, 50, 99, 100) | (troubled.result() or {}) | {"peak_mb": usage.peak_mb}


async def burst(api, webhooks, subscribers=10, connections=64):
    """Its calls to the API run in threads, since this event loop also times the quiet pipeline."""
    async with MockSubscriber() as subscriber:
        pipeline = await asyncio.to_thread(create, api, subscriber.urls(subscribers))
        sender = Sender([pipeline["url"]], numbered(SMALL))
        started = time.perf_counter()
        await sender.send(range(webhooks), connections)
        await subscriber.drained(webhooks * subscribers)
        elapsed_s = time.perf_counter() - started
        await asyncio.to_thread(check, api, subscriber, sender, subscribers)
    return {"burst_per_s": round(webhooks * subscribers / elapsed_s), "burst_s": round(elapsed_s, 1)}


async def flood(api):
    return await beside(api, burst(api, 8000))


async def tenfold_flood(api):
    return await beside(api, burst(api, 80_000))


async def three_floods(api):
    async def trouble():
        floods = asyncio.gather(*(burst(api, 3000, connections=22) for _ in range(3)))
        await asyncio.sleep(4)
        fourth = await burst(api, 50)
        return {"fourth_s": fourth["burst_s"], "floods_s": [each["burst_s"] for each in await floods]}

    return await beside(api, trouble())


async def going_down(api, **options):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = create(api, [f"http://127.0.0.1:{closed.getsockname()[1]}/{number}" for number in range(2000)])["url"]

        async def trouble():
            await Sender([url], numbered(SMALL)).send(range(15), 1, rate=1)
            return {"down": api.query("select count(down_since) from subscribers")[0][0]}

        return await beside(api, trouble(), **options)


async def going_down_ordered(api):
    return await going_down(api, orderKey="_seq")


async def recursive_schema(api):
    children = {"type": "array", "items": {"$ref": "#"}}
    kinds = [
        {"type": "object", "required": ["type"], "properties": {"children": children, "type": {"const": kind}}}
        for kind in ("paragraph", "list", "text")
    ]
    pipeline = api.pipeline(actions=[{"type": "validate", "config": {"schema": {"oneOf": kinds}}}])

    def fail(depth):
        body, started = {"type": "image"}, time.perf_counter()
        for _ in range(depth):
            body = {"type": "list", "children": [body]}
        return [api.finished(api.send(pipeline, body))["error"], round(time.perf_counter() - started, 1)]

    return await beside(api, asyncio.to_thread(lambda: {f"depth_{depth}": fail(depth) for depth in (10, 40)}))


def _order(size_bytes):
    return [json.dumps({"items": [{"password": "x", "note": "x" * 80}] * (size_bytes // 110)})]


async def slow_actions(api):
    """The quiet pipeline needs the sandbox too, for its bodies of 1.2 MB."""

    async def trouble():
        hanging = [create(api, [], {"actions": [{"type": "hang"}]})["url"] for _ in range(4)]
        await Sender(hanging, numbered(SMALL)).send(range(32), 4)
        await Sender([create(api, [], MASK)["url"]], numbered(_order(21_000_000))).send(range(6), 1)
        await asyncio.sleep(8)

    return await beside(api, trouble(), body=_order(1_200_000), rate=1)


async def many_conditions(api):
    async with MockSubscriber() as subscriber:
        urls = subscriber.urls(10_000)
        pipeline = api.pipeline(*({"url": url, "when": f"body._seq == `{n}`"} for n, url in enumerate(urls)))
        sender = Sender([f"{api.url}/webhooks/{pipeline['sourceToken']}"], numbered(['{"a":1}']))

        async def trouble():
            await sender.send(range(100), 4, rate=10)
            await subscriber.drained(100)
            check(api, subscriber, sender, 1)

        return await beside(api, trouble())


async def hanging_lookups(api):
    """The quiet pipeline's host name is looked up anew after 10 s, when its connections have idled out."""
    url = create(api, [f"http://host-{number}.hang.test/" for number in range(100)])["url"]
    return await beside(api, Sender([url], numbered(SMALL)).send(range(8), 1, rate=0.5), rate=0.2)


async def deletion(api):
    async with MockSubscriber() as subscriber:
        pipeline = create(api, subscriber.urls(30, "flaky"), retry={"initialDelaySeconds": 5})
        await Sender([pipeline["url"]], numbered(SMALL)).send(range(12_000), 64)
        await wait_for_count(api, "pending_jobs", lambda count: not count)

        async def trouble():
            (backlog,), started = api.query("select count(*) from open_deliveries")[0], time.perf_counter()
            await asyncio.to_thread(api.call, "DELETE", f"/pipelines/{pipeline['id']}")
            answered_s = time.perf_counter() - started
            await wait_for_count(api, "subscribers where cancel_before is not null", lambda count: not count)
            return {
                "backlog": backlog,
                "answered_s": round(answered_s, 2),
                "cancelled_s": round(time.perf_counter() - started),
            }

        return await beside(api, trouble())


async def large_reads(api):
    pipeline = create(api, [f"http://127.0.0.1:9/{number}" for number in range(10_000)], paused=True)
    job_id = api.job_when(api.send(pipeline), lambda job: job["subscribers"])["id"]
    api.query(
        "insert into attempts (job_id, subscriber_id, attempted_at, attempt, duration_ms, url, error) "
        "select job_id, subscriber_id, now() + n * interval '1 second', n, 1, 'http://127.0.0.1:9/', 'HTTP 500' "
        "from open_deliveries, generate_series(1, 10) n"
    )

    def read():
        paths = ("/pipelines", f"/jobs/{job_id}", f"/jobs/{job_id}/deliveries") * 3
        return {"slowest_read_s": round(max(api.request("GET", path).elapsed.total_seconds() for path in paths), 2)}

    return await beside(api, asyncio.to_thread(read))


async def slow_subscriber(api):
    async with MockSubscriber() as subscriber:
        sender = Sender([create(api, subscriber.urls(1, "slowest"))["url"]], numbered(SMALL))

        async def trouble():
            await sender.send(range(6000), 8, rate=200)
            await subscriber.drained(6000)
            check(api, subscriber, sender, 1)
            waits_s = [at - sender.sent[number] for (_, number), at in subscriber.arrived.items()]
            return {"longest_wait_s": round(max(waits_s), 1), "last_wait_s": round(waits_s[-1], 1)}

        return await beside(api, trouble())


async def _good_waits_s(api, poison, send, **options):
    async with MockSubscriber() as subscriber:
        subscriber.poison = poison
        sender = Sender([create(api, subscriber.urls(1, "picky"), **options)["url"]], numbered(SMALL))
        await send(sender)
        await subscriber.drained(good := len(sender.sent.keys() - poison))
        assert len(subscriber.arrived) == good
        return round(max(at - sender.sent[number] for (_, number), at in subscriber.arrived.items()), 1)


async def poison(api):
    """Reports the longest wait of a webhook that the subscriber takes."""

    async def behind_200(sender):
        await sender.send(range(200), 8)
        await asyncio.sleep(3)
        await sender.send(range(200, 220), 1, rate=10)

    def steadily(sender):
        return sender.send(range(1500), 4, rate=100)

    async def trouble():
        nine_in_ten = set(random.Random(1).sample(range(1500), 1350))
        return {
            "behind_200_s": await _good_waits_s(api, set(range(200)), behind_200),
            "with_order_key_s": await _good_waits_s(api, set(range(200)), behind_200, orderKey="_seq"),
            "nine_in_ten_s": await _good_waits_s(api, nine_in_ten, steadily),
        }

    return await beside(api, trouble())


async def stalled_uploads(api):
    """Forty subscribers never read their bodies of 24 MB, which together far exceed a notifier's budget."""
    with socket.create_server(("127.0.0.1", 0)) as never_reads:
        url = f"http://127.0.0.1:{never_reads.getsockname()[1]}/"
        urls = [create(api, [url], {"retry": {"maxAttempts": 1}}, timeoutSeconds=5)["url"] for _ in range(40)]

        async def trouble():
            await Sender(urls, numbered([json.dumps({"text": "x" * 24_000_000})])).send(range(40), 2)
            await wait_for_count(api, "undelivered", lambda count: count == 40)

        return await beside(api, trouble())


CASES = (
    *(
        flood,
        three_floods,
        tenfold_flood,
        going_down,
        going_down_ordered,
        recursive_schema,
        slow_actions,
        many_conditions,
    ),
    *(hanging_lookups, deletion, large_reads, slow_subscriber, poison, stalled_uploads),
)


async def fairness(options):
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "sitecustomize.py").write_text(SITE)
        (metadata := Path(name) / "hang-1.dist-info").mkdir()
        (metadata / "METADATA").write_text("Name: hang\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text("[fanpost.actions]\nhang = sitecustomize:hang\n")
        for case in CASES:
            if is_chosen(case.__name__, options):
                with fanpost(PYTHONPATH=name) as api:
                    report(case.__name__, **await case(api))
