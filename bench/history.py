"""The API, the CLI and throughput with a million jobs stored."""

import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from statistics import median

from bench.bodies import SMALL
from bench.comparison import scenarios
from bench.scenarios import create, quantiles_ms, report
from bench.systems import fanpost

JOBS = 1_000_000

# The jobs span 25 days. One in 20 failed, one in 100 was filtered, and the last pipeline has one in 10,000.
SEED_JOBS = """
insert into jobs (id, pipeline_id, size_bytes, event_type, provider_event_id)
select (
        lpad(to_hex((date_part('epoch', now()) * 1000)::bigint - ($2 + 1 - n) * 2160), 12, '0')
        || '7' || left(md5(n::text), 19)
    )::uuid,
    ($1::uuid[])[case when n % 10000 = 0 then 20 else 1 + n % 19 end], 1000, 'push', n::text
from generate_series(1, $2::bigint) n
"""
SEED_REST = [
    f"""insert into payloads select id, 'application/json', null, '{{"headers":{{}},"query":{{}},"eventType":"push"}}',
    '{SMALL[0]}'::bytea from jobs""",
    """insert into attempts (job_id, subscriber_id, attempted_at, attempt, duration_ms, status_code, url, error)
    select j.id, s.id, now(), 1, 5, 200, s.display_url, case when provider_event_id::int % 20 = 1 then 'HTTP 400' end
    from jobs j join subscribers s using (pipeline_id) where provider_event_id::int % 100 <> 2 order by j.id""",
    """insert into undelivered select job_id, subscriber_id, pipeline_id, 'failed', error
    from attempts join subscribers s on s.id = subscriber_id where error is not null""",
    "insert into undelivered select id, null, pipeline_id, 'filtered' from jobs where provider_event_id::int % 100 = 2",
    """insert into traffic select date_trunc('minute', now()) - n * interval '1 minute', measure, 28
    from generate_series(1, 1440) n, unnest(array['accepted', 'delivered', 'failed']
        || array(select 'within ' || ms || ' ms' from unnest(array[4, 6, 10, 15, 25, 50, 100, 250]) ms)) measure""",
    "vacuum analyze",
    "checkpoint",
]


def _paths(api, pipelines):
    seeded = random.Random(1)
    jobs = [row[0] for row in api.query("select id::text from jobs tablesample system (0.1)")]
    busy, quiet = pipelines[0], pipelines[-1]

    def days_ago(days):
        return (datetime.now(UTC) - timedelta(days=days)).isoformat().replace("+00:00", "Z")

    by_status = {
        f"jobs, {status}{label}": lambda query=f"status={status}{narrower}": f"/jobs?{query}"
        for status in ("pending", "processing", "completed", "failed", "filtered")
        for label, narrower in (("", ""), (", one pipeline", f"&pipelineId={busy}"))
    }
    return by_status | {
        "jobs": lambda: "/jobs",
        "jobs, one pipeline": lambda: f"/jobs?pipelineId={busy}",
        "jobs, a quiet pipeline": lambda: f"/jobs?pipelineId={quiet}&status=completed",
        "jobs, one day": lambda: f"/jobs?since={days_ago(13)}&until={days_ago(12)}",
        "jobs, by cursor": lambda: f"/jobs?cursor={seeded.choice(jobs)}",
        "jobs, at offset 10,000": lambda: "/jobs?offset=10000",
        "jobs, by delivery id": lambda: f"/jobs?deliveryId={seeded.randint(1, JOBS)}",
        "a job": lambda: f"/jobs/{seeded.choice(jobs)}",
        "pipelines": lambda: "/pipelines",
        "subscribers": lambda: "/subscribers",
        "overview, an hour": lambda: "/overview",
        "overview, a day": lambda: "/overview?minutes=1440",
        "metrics": lambda: "/metrics",
    }


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


async def history(options):
    with fanpost() as api:
        pipelines = [create(api, [f"{api.url}/never-called"])["id"] for _ in range(20)]
        api.query(SEED_JOBS, pipelines, JOBS)
        for statement in SEED_REST:
            api.query(statement)
        for name, path in _paths(api, pipelines).items():
            times_s = [_seconds(lambda path=path: api.request("GET", path()).raise_for_status()) for _ in range(40)]
            report(f"a million stored: {name}", **quantiles_ms(times_s, 50, 95))
        for words in (["--help"], ["status"], ["jobs", "list"], ["pipelines", "list"]):
            where = [] if words == ["--help"] else ["--data-dir", api.directory]
            command = [sys.executable, "-m", "fanpost", *words, *where]
            runs_s = [_seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True)) for _ in range(7)]
            report(f"fanpost {' '.join(words)}", median_ms=round(median(runs_s) * 1000))
        for name, scenario in scenarios(options).items():
            report(f"a million stored: {name}", **await scenario(api))
