"""The keys to the management API."""

from __future__ import annotations

import secrets

from shared.settings import Settings
from shared.store import queries
from shared.store.database import Database, Executor
from shared.store.migrations import migrate


async def stored_api_key(db: Executor) -> str:
    """Generates the key on the first call."""
    return str(await queries.value(db, "ensure_api_key", key="fp_" + secrets.token_hex(24)))


async def api_keys(settings: Settings) -> tuple[str, ...]:
    if settings.api_key:
        return settings.api_key
    settings.require("database_url")
    await migrate(settings.database_url)
    async with Database.admin_pool(settings.database_url, "fanpost key") as database:
        return (await stored_api_key(database),)
