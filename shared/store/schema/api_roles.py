"""Keeps Fanpost's tables from the roles through which Supabase serves a schema over HTTP.

By default, Supabase grants these roles all rights on each new table in `public`, where the first release put its own.
A restore or a new table brings the grants back, so this is done at every start and not in one migration.
"""

from __future__ import annotations

import structlog

from shared.store import queries
from shared.store.database import Executor

log = structlog.get_logger()

_ROLES = ("anon", "authenticated")
_RELATIONS = (
    *("alert_rounds", "alerts", "api_keys", "attempts", "audit_log", "body_sweeps", "encryption", "fanpost_migrations"),
    *("generated_key", "health", "idempotency_keys", "jobs", "open_deliveries", "operations", "payloads"),
    *("pending_jobs", "pipelines", "rejection_counts", "rejections", "replicas", "results", "subscriber_bodies"),
    *("subscriber_results", "subscribers", "traffic", "undelivered", "job_order"),
    *("all_jobs", "cancelled_jobs", "completed_jobs", "failed_jobs", "failing", "filtered_jobs", "processing_jobs"),
    *("stopped_jobs", "subscriber_statuses", "unsuccessful_deliveries"),
)
"""Fanpost's tables, its sequence and its views. The schema may also hold those of another application."""


async def list_revocations(db: Executor) -> list[str]:
    """Returns a statement for each grant that must go."""
    return await queries.values(db, "list_revocations", relations=_RELATIONS, roles=_ROLES)


async def revoke_grants(db: Executor) -> None:
    """To be called under the migrations' lock, since PostgreSQL fails one of two revocations that run at once."""
    for statement in (statements := await list_revocations(db)):
        await db.fetch(statement, [])
    if statements:
        log.warning(
            "revoked the rights of the roles anon and authenticated on Fanpost's tables",
            cause="If Supabase's Data API was on, anyone with the project's public key could read them. "
            "Replace the API keys, source tokens and secrets that were stored in the clear.",
        )
