import ast
from pathlib import Path
from typing import get_args

import asyncpg

import sql
from shared import store
from shared.enums import EndedJobStatus, JobStatus
from shared.store.replays import STATUSES_OF_DELIVERIES

OF_REPLAYS = [
    {
        "jobs": "jobs_with_ended_deliveries" if status in STATUSES_OF_DELIVERIES else "whole_jobs",
        "subscribers": "replayed_subscribers",
        "status": status,
    }
    for status in get_args(EndedJobStatus)
]
OF_JOBS = [{"jobs": "filtered_job_ids", "status": status} for status in (*get_args(JobStatus), "all")]
OF_REPLICAS = [{"live": "live_replicas"}]
OF_BODIES = [{"bodies": "outgoing_bodies"}]
FILLINGS = {
    "find_candidates": [{"probe": ""}, {"probe": "probes"}],
    "get_limits": [{"lock": ""}, {"lock": "for no key update"}],
    **dict.fromkeys(["claim_deliveries_if_unchanged", "load_outgoing_bodies"], OF_BODIES),
    **dict.fromkeys(["list_job_ids", "count_jobs"], OF_JOBS),
    **dict.fromkeys(["list_replayable_jobs", "count_replayable_jobs", "get_latest_when_change"], OF_REPLAYS),
    **dict.fromkeys(["list_replicas", "get_queue_states", "rescue_claims_of_dead_replicas"], OF_REPLICAS),
}
"""What the store puts in each query's placeholders."""


async def test_postgresql_can_prepare_every_query(database_url):
    whole = [name for name, source in sql.sources().items() if "-- A part of " not in source]
    queries = [sql.query(name, **parts) for name in whole for parts in FILLINGS.get(name, [{}])]
    assert [name for name in sql.sources() if not any(f"-- name: {name}\n" in each.text for each in queries)] == []
    connection, problems = await asyncpg.connect(database_url), {}
    for query in queries:
        try:
            await connection.prepare(query.text)
        except asyncpg.PostgresError as error:
            problems[query.name] = str(error)
    await connection.close()
    assert problems == {}


def test_the_store_names_every_query():
    modules = [ast.parse(path.read_text()) for path in Path(store.__file__).parent.glob("*.py")]
    literals = {node.value for module in modules for node in ast.walk(module) if isinstance(node, ast.Constant)}
    assert sql.sources().keys() - literals == set()
