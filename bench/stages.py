"""Where one webhook's time goes, from its sender to its subscriber."""

import tempfile
from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from bench.bodies import SMALL, numbered
from bench.endpoints import MockSubscriber, Sender
from bench.scenarios import FIRST, create, report, warm_up
from bench.systems import fanpost

# Each stage, with the function at whose start or end it is over.
STAGES = {
    "ingest reads and checks": ("ingest.receiving.acceptance", "accept_jobs", "start"),
    "ingest commits": ("ingest.receiving.acceptance", "accept_jobs", "end"),
    "jobs queue": ("shared.store.receiving.pending_jobs", "load_pending_jobs", "start"),
    "splitter loads": ("shared.store.receiving.pending_jobs", "load_pending_jobs", "end"),
    "actions": ("shared.store.receiving.pending_jobs", "save_split", "start"),
    "splitter commits": ("shared.store.receiving.pending_jobs", "save_split", "end"),
    "notifications queue": ("shared.store.delivering.deliveries", "claim_deliveries", "start"),
    "notifier claims": ("shared.store.delivering.deliveries", "claim_deliveries", "end"),
    "notifier prepares": ("notifier.destinations.http.transfer", "Transfer.perform", "start"),
}
# Every process of the stack imports this. The roles then note when each stage ends, and save that as they exit.
SITE = """
import atexit, functools, importlib, os, sys, time
stamps = []
def stamp(stage, module, path, moment):
    *parents, name = path.split(".")
    owner = functools.reduce(getattr, parents, importlib.import_module(module))
    async def stamped(*arguments, _real=getattr(owner, name), **options):
        started = time.perf_counter()
        result = await _real(*arguments, **options)
        stamps.append(f"{{stage}}:{{started if moment == 'start' else time.perf_counter()}}\\n")
        return result
    setattr(owner, name, stamped)
if sys.orig_argv[-1] in ("ingest", "splitter", "notifier"):
    for stage, place in {stages}.items():
        stamp(stage, *place)
    atexit.register(lambda: open(f"{folder}/{{os.getpid()}}.stamps", "w").writelines(stamps))
"""


async def stages(_):
    """Sends as `latency` does. Webhooks are 10 ms apart, so a stage's next stamp nearly always is the same one's."""
    with tempfile.TemporaryDirectory() as name:
        Path(name, "sitecustomize.py").write_text(SITE.format(stages=STAGES, folder=name))  # noqa: ASYNC240
        with fanpost(PYTHONPATH=name) as api:
            async with MockSubscriber() as subscriber:
                url = create(api, subscriber.urls(3))["url"]
                await warm_up(subscriber, url, 3)
                await (sender := Sender([url], numbered(SMALL))).send(range(FIRST, FIRST + 800), 32, rate=100)
                await subscriber.drained(2400)
        stamps = _read_stamps(Path(name)) | {"first request arrives": sorted(subscriber.arrived.values())}
    durations_ms = defaultdict(list)
    for sent_at in sender.sent.values():
        times = [sent_at]
        for each in stamps.values():
            times.append(each[min(bisect_left(each, times[-1]), len(each) - 1)])
        for stage, (start, end) in zip(stamps, pairwise(times), strict=True):
            durations_ms[stage].append(1000 * (end - start))
    report("stages", **{stage: round(median(each), 2) for stage, each in durations_ms.items()})


def _read_stamps(folder):
    stamps = {stage: [] for stage in STAGES}
    for path in folder.glob("*.stamps"):
        for stage, at in (line.split(":") for line in path.read_text().splitlines()):
            stamps[stage].append(float(at))
    return {stage: sorted(each) for stage, each in stamps.items()}
