"""The keys to the management API."""

from __future__ import annotations

import secrets

from shared.settings import Settings
from shared.store.database import Database
from shared.store.migrations import migrate


async def stored_api_key(database: Database) -> str:
    """Generates it on the first call."""
    (row,) = await database.fetch("ensure_api_key", "fp_" + secrets.token_hex(24))
    return str(row["key"])


async def api_keys(settings: Settings) -> tuple[str, ...]:
    if settings.api_key:
        return settings.api_key
    settings.require("database_url")
    await migrate(settings.database_url)
    async with Database.for_queries(settings.database_url, "fanpost key") as database:
        return (await stored_api_key(database),)
