import json

import asyncpg

import sql
from shared.store.database import HOT_PLANNING
from tests.harness.background import run

ON_THE_WEBHOOKS_PATH = [
    *map(sql.query, ("accept_jobs_if_current", "load_pending_jobs", "split_jobs_if_pending", "claim_oldest_jobs")),
    *(sql.query(name, bodies="outgoing_bodies") for name in ("claim_deliveries_if_unchanged", "load_outgoing_bodies")),
    *map(sql.query, ("get_stored_bodies", "record_attempts")),
    *map(sql.query, ("hold_deliveries_if_unchanged", "save_next_probe_and_start", "note_repeats")),
    *map(sql.query, ("find_pipeline_versions", "leave_jobs_to_sandbox", "note_unavailability")),
    *map(sql.query, ("count_subscribers_by_pipeline", "record_outcomes")),
    sql.query("lock_leases_if_unchanged", columns="lease_columns"),
    *map(sql.query, ("claim_oldest_preparing", "leave_preparing_to_sandbox")),
    sql.query("finish_preparing_if_unchanged", failed="failed_unless_temporary"),
    sql.query("end_held_deliveries", failed="failed_unless_temporary"),
    *map(sql.query, ("end_filtered_jobs", "load_subscriber_results", "get_changes_since_lease")),
    sql.query("find_candidates", probe="probes"),
    sql.query("get_limits", lock="for no key update"),
]


def scans(plan):
    if plan.get("Relation Name") and plan["Node Type"] != "ModifyTable":
        yield plan
    for child in plan.get("Plans", []):
        yield from scans(child)


def test_a_plan_made_while_the_tables_are_empty_still_looks_rows_up_by_key(databases):
    url = databases.migrated()

    async def explain():
        connection = await asyncpg.connect(url, server_settings=HOT_PLANNING)
        await connection.execute("vacuum analyze")
        plans = {}
        for name, text, parameters in ON_THE_WEBHOOKS_PATH:
            await connection.execute(f"prepare {name} as {text}")
            count = len(parameters)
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
