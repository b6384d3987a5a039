"""Fills an installation with a million jobs, 5,000 pipelines, and 10,000 subscribers on one of them."""

from types import SimpleNamespace

from bench.bodies import SMALL
from bench.scenarios import create

JOBS = 1_000_000

# The jobs span 25 days. Half belong to the busy pipeline, three in ten to the wide one, and the rest to all others.
_JOBS = """
insert into jobs (id, pipeline_id, size_bytes, event_type, provider_event_id)
select (
        lpad(to_hex((date_part('epoch', now()) * 1000)::bigint - ($2 + 1 - n) * 2160), 12, '0')
        || '7' || left(md5(n::text), 19)
    )::uuid,
    ($1::uuid[])[case when n % 10 < 5 then 1 when n % 10 < 8 then 2 else 3 + n / 10 % (cardinality($1) - 2) end],
    1000, case when n % 10007 = 0 then 'rare' when n % 7 = 0 then 'ping' else 'push' end, n::text
from generate_series(1, $2::bigint) n
"""
# Each job goes to one subscriber. One in 19 failed, one in 101 was filtered, and the busy pipeline's last 100,000 wait.
_REST = [
    f"""insert into payloads select id, 'application/json', null,
        '{{"headers":{{"host":"localhost","user-agent":"bench"}},"query":{{}},"eventType":"' || event_type || '"}}',
        ('{{"order":"ORD-' || provider_event_id || '",' || substr('{SMALL[0]}', 2))::bytea
    from jobs""",
    """create table planned as
    select j.id as job_id, s.ids[1 + n / 10 % cardinality(s.ids)] as subscriber_id, pipeline_id, n, case
        when n % 101 = 0 then 'filtered' when n > 800000 and n % 10 < 5 then 'held' when n % 19 = 0 then 'failed'
    end as status
    from jobs j join (select pipeline_id, array_agg(id) as ids from subscribers group by 1) s using (pipeline_id),
        cast(provider_event_id as integer) n""",
    """insert into attempts (job_id, subscriber_id, attempted_at, attempt, duration_ms, status_code, url, error)
    select job_id, subscriber_id, now(), 1, 5, 200, 'http://localhost/', case when status = 'failed' then 'HTTP 400' end
    from planned where status is null or status = 'failed' order by job_id""",
    """insert into undelivered (job_id, subscriber_id, pipeline_id, status, cause)
    select job_id, case when status = 'failed' then subscriber_id end, pipeline_id, status, 'HTTP 400'
    from planned where status in ('failed', 'filtered') order by job_id""",
    """insert into open_deliveries (job_id, subscriber_id, pipeline_id, seq, state)
    select job_id, subscriber_id, pipeline_id, n, 'held' from planned where status = 'held' order by job_id""",
    """insert into health (id, kind, recent, last_failure_at, last_error, failing_since)
    select id, 'deliveries', case when row_number() over () % 7 = 0 then 255 else 0 end, now(), 'HTTP 400', now()
    from subscribers""",
    """insert into traffic select date_trunc('minute', now()) - n * interval '1 minute', measure, 28
    from generate_series(1, 1440) n, unnest(array['accepted', 'delivered', 'failed']
        || array(select 'from ' || ms || ' ms' from generate_series(1, 40) ms)) measure""",
    "update subscribers set when_since_id = (select id from jobs order by id limit 1)",
    "drop table planned",
    "vacuum analyze",
    "checkpoint",
]


def fill(api):
    """Every subscriber is this Fanpost's own address, and none is called, since all that could be are paused."""
    url = f"{api.url}/never-called"
    busy = create(api, [url], paused=True)
    wide = api.pipeline(*({"url": f"{url}/{n}", "when": f"body.key == `{n}`", "paused": True} for n in range(10_000)))
    others = [create(api, [url]) for _ in range(4998)]
    api.query(_JOBS, [each["id"] for each in (busy, wide, *others)], JOBS)
    for statement in _REST:
        api.query(statement)
    return SimpleNamespace(
        busy=busy["id"],
        wide=wide["id"],
        quiet=others[-1]["id"],
        busy_subscriber=busy["subscribers"][0]["id"],
        wide_subscriber=wide["subscribers"][5000]["id"],
        late_subscriber=api.call("POST", f"/pipelines/{busy['id']}/subscribers", {"url": url, "paused": True})["id"],
    )
