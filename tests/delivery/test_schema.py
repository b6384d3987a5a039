import asyncio
import json

import asyncpg
import pytest

import sql
from shared.settings import SetupError
from shared.store.database import BY_INDEX
from shared.store.migrations import migrate
from tests.harness.background import run
from tests.harness.services import query

ON_THE_WEBHOOKS_PATH = [
    *("accept_jobs_if_current", "load_pending_jobs", "split_jobs_if_pending", "set_jobs_aside_if_free"),
    *("claim_deliveries_if_ticket", "load_parcels", "record_attempts", "hold_deliveries_if_ticket"),
    *("lock_gates", "find_candidates", "move_gates", "end_held_deliveries", "find_sources"),
]


def test_migrations_are_applied_once_however_many_try(services):
    url = services.new_database()

    async def race():
        return await asyncio.gather(*(migrate(url) for _ in range(4)))

    assert sorted(run(race())) == [[], [], [], list(sql.migrations())]
    query(url, "insert into fanpost_migrations values ('9999_future')")
    with pytest.raises(SetupError, match="later Fanpost"):
        run(migrate(url))


def scans(plan):
    if plan.get("Relation Name") and plan["Node Type"] != "ModifyTable":
        yield plan
    for child in plan.get("Plans", []):
        yield from scans(child)


def test_a_plan_made_while_the_tables_are_empty_still_looks_rows_up_by_key(services):
    url = services.new_database()
    run(migrate(url))

    async def explain():
        connection = await asyncpg.connect(url, server_settings=BY_INDEX)
        await connection.execute("vacuum analyze")
        plans = {}
        for name in ON_THE_WEBHOOKS_PATH:
            await connection.execute(f"prepare {name} as {sql.queries()[name]}")
            count = len((await connection.prepare(sql.queries()[name])).get_parameters())
            plan = await connection.fetchval(f"explain (format json) execute {name}({', '.join(['null'] * count)})")
            plans[name] = list(scans(json.loads(plan)[0]["Plan"]))
        await connection.close()
        return plans

    plans = run(explain())
    assert all(plans.values())
    keys = ("job_id", "(id ", "subscriber_id", "pipeline_id", "token", "ctid")
    whole = [
        (name, scan["Relation Name"], scan.get("Index Name"))
        for name, found in plans.items()
        for scan in found
        if not any(key in scan.get("Index Cond", scan.get("TID Cond", "")) for key in keys)
        or (scan.get("Index Name") == "open_deliveries_pkey" and "job_id" not in scan["Index Cond"])
    ]
    assert whole == []
