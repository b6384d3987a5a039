"""Shapes of traffic that the comparison does not cover."""

import asyncio
import ssl
import tempfile
import time

import trustme

from bench import bodies
from bench.bodies import SMALL, numbered
from bench.endpoints import MockSubscriber, Sender
from bench.holds import wait_for_count
from bench.scenarios import MASK, create, is_chosen, report, throughput, timed
from bench.systems import fanpost
from bench.usage import Usage


async def shapes(options):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    large = {"settings": MASK, "warm": 2, "timeout_s": 60}
    cases = {
        "HTTPS subscribers": lambda api: throughput(api, 3000, 10, tls=tls),
        "a new connection for each webhook": lambda api: throughput(api, 12_000, 1, keep_alive=False),
        "retry storm": lambda api: throughput(api, 3000, 10, manner="flaky"),
        "1 MB bodies": lambda api: throughput(api, 300, 1, samples=[bodies.of_size(950_000)], connections=8, **large),
        "25 MB bodies": lambda api: throughput(
            api, 12, 1, samples=[bodies.of_size(22 * 10**6)], connections=2, **large
        ),
        "one job with 10,000 subscribers": lambda api: throughput(api, 1, 10_000, warm=0),
        "10,000 pipelines with two webhooks each": many_pipelines,
    }
    with tempfile.NamedTemporaryFile() as trusted:
        authority.cert_pem.write_to_path(trusted.name)
        for name, case in cases.items():
            if is_chosen(name, options):
                with fanpost(SSL_CERT_FILE=trusted.name) as api:
                    report(name, **await case(api), first_start_s=round(api.start_s, 1))


async def many_pipelines(api):
    async with MockSubscriber() as subscriber:
        urls = [create(api, [url])["url"] for url in subscriber.urls(10_000)]
        return await timed(api, subscriber, Sender(urls, numbered(SMALL)), 20_000, 1)


async def backlog(_):
    with fanpost() as api:
        async with MockSubscriber() as subscriber:
            notifiers = api.parts()["notifier"]
            url = create(api, subscriber.urls(10))["url"]
            for notifier in notifiers:
                notifier.suspend()
            try:
                await Sender([url], numbered(SMALL)).send(range(100_000), 64)
                await wait_for_count(api, "pending_jobs", lambda count: not count)
                await asyncio.sleep(1)
            finally:
                for notifier in notifiers:
                    notifier.resume()
            with Usage(api) as usage:
                started = time.perf_counter()
                await subscriber.drained(1_000_000)
                per_s = round(1_000_000 / (time.perf_counter() - started))
            assert (len(subscriber.arrived), subscriber.duplicates) == (1_000_000, 0)
        report("draining a million deliveries", per_s=per_s, cpu_us=usage.cpu_us_each(10**6), peak_mb=usage.peak_mb)
