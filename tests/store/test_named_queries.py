import ast
from pathlib import Path
from typing import get_args

import asyncpg

import sql
from shared import store
from shared.enums import JobStatus
from shared.store.history.selections import query_over
from shared.store.security.encryption import SECRET_COLUMNS, query_on

SETS = tuple(name for name in sql.sources() if name.startswith("jobs_"))
OVER_SETS = ("list_job_ids", "count_jobs", "scan_for_text", "count_jobs_with_hidden_values")
OF_SECRETS = ("list_secret_values", "replace_secret_values_if_unchanged", "note_secrets_in_the_clear")
OF_REPLICAS = [{"live": "live_replicas"}]
OF_BODIES = [{"bodies": "outgoing_bodies"}]
OF_CANCELLING = [{"note": "note_cancelled"}]
OF_OPERATIONS = [{"columns": "operation_columns"}]
OF_FAILING = [{"failed": "failed_unless_temporary"}]
FILLINGS = {
    "find_candidates": [{"probe": ""}, {"probe": "probes"}],
    **{name: [{"holds_q": "holds_q"}] for name in ("list_pipeline_ids", "list_subscriber_ids")},
    "get_limits": [{"lock": ""}, {"lock": "for no key update"}],
    **dict.fromkeys(["claim_deliveries_if_unchanged", "load_outgoing_bodies"], OF_BODIES),
    **dict.fromkeys(["cancel_deliveries", "cancel_deliveries_of_jobs"], OF_CANCELLING),
    **dict.fromkeys(["lock_next_operation", "lock_operation", "list_operations"], OF_OPERATIONS),
    **dict.fromkeys(["list_replicas", "get_queue_states", "rescue_claims_of_dead_replicas"], OF_REPLICAS),
    **{name: [{"columns": "lease_columns"}] for name in ("lock_leases_if_unchanged", "lock_expired_leases")},
    **dict.fromkeys(["end_held_deliveries", "finish_preparing_if_unchanged"], OF_FAILING),
    "list_replicas_with_other_first_key": OF_REPLICAS,
    **{name: [{"open": "open_to_scopes"}] for name in ("list_open_to_scopes", "use_keys")},
    **{name: [{"columns": "key_columns"}] for name in ("list_keys", "delete_key")},
    **{name: [{"matching": "matching_audit_entries"}] for name in ("list_audit_entries", "count_audit_entries")},
}
"""What the store puts in each query's placeholders."""


def every_query():
    whole = [name for name, source in sql.sources().items() if "-- A part of " not in source]
    queries = [
        sql.query(name, **parts)
        for name in whole
        if name not in OVER_SETS + OF_SECRETS
        for parts in FILLINGS.get(name, [{}])
    ]
    queries += [query_over(name, SETS, (SETS,), status, False) for name in OVER_SETS for status in get_args(JobStatus)]
    queries += [query_on(table, name) for name in OF_SECRETS for table in SECRET_COLUMNS]
    return queries


async def test_postgresql_can_prepare_every_query(database_url):
    queries = every_query()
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
    modules = [ast.parse(path.read_text()) for path in Path(store.__file__).parent.rglob("*.py")]
    literals = {node.value for module in modules for node in ast.walk(module) if isinstance(node, ast.Constant)}
    assert sql.sources().keys() - literals == set()
