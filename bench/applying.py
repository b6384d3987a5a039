"""`fanpost apply` on thousands of pipelines, and the latency of webhooks meanwhile."""

import asyncio
import os
import resource
import subprocess
import sys
from functools import partial

from bench.scenarios import is_chosen, latency, report
from bench.systems import fanpost
from bench.usage import Usage

PIPELINE = """\
  - name: customer-{n}
    source:
      provider: github
      secret: ${{HOOK_SECRET}}
    actions:
      - type: mask
        config:
          fields: [email]
    subscribers:
      - name: crm
        url: {url}/never-called/{n}
        timeoutSeconds: {timeout_s}
"""


def _children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _apply(api, count, timeout_s, *options, code=0):
    text = "pipelines:\n" + "".join(PIPELINE.format(n=n, url=api.url, timeout_s=timeout_s) for n in range(count))
    command = [sys.executable, "-m", "fanpost", "apply", "-", "--data-dir", api.directory, *options]
    before_s, environment = _children_cpu_s(), os.environ | {"HOOK_SECRET": "the-shared-secret"}
    with Usage(api) as usage:
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    cpu_s = {"command": _children_cpu_s() - before_s} | {name: usage.cpu_s[name] for name in ("ingest", "database")}
    return {
        "wall_s": round(usage.elapsed_s, 1),
        "cpu_s": {name: round(seconds, 1) for name, seconds in cpu_s.items()},
        "ingest_peak_mb": usage.peak_mb["ingest"],
    }


async def applying(options):
    for count in (5_000, 50_000):
        if not is_chosen(name := f"{count:,} pipelines", options):
            continue
        with fanpost() as api:
            apply = partial(_apply, api, count)
            report(f"{name}: create all", **apply(5, "--yes"))
            report(f"{name}: --check, none differs", **apply(5, "--check"))
            report(f"{name}: --check, all differ", **apply(6, "--check", code=3))
            report(f"{name}: update all", **apply(6, "--yes"))
            updating = partial(asyncio.to_thread, apply, 7, "--yes")
            report(
                f"{name}: latency beside an update",
                **await latency(api, meanwhile=lambda work=updating: asyncio.ensure_future(work())),
            )
