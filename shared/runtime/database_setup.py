"""Readies the database for a command that is not a role."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from shared.runtime.encryption_keys import unlock
from shared.runtime.rotation import Rotation
from shared.settings import Settings, SetupError
from shared.store.database import Database, DatabaseUnavailable
from shared.store.schema.migrations import apply_migrations
from shared.store.security.keys import generated_api_key
from shared.timing import Timing

_FIRST_MIGRATION = "0001_initial"


class DatabaseDown(SetupError):
    pass


@asynccontextmanager
async def _ready(settings: Settings, name: str) -> AsyncIterator[tuple[Database, list[str]]]:
    settings.require("database_url")
    async with Database.admin_pool(settings.database_url, name) as database:
        try:
            await unlock(database, settings)
            applied = await apply_migrations(database)
            yield database, applied
        except DatabaseUnavailable as error:
            raise DatabaseDown(f"PostgreSQL is unavailable ({error}): check FANPOST_DATABASE_URL.") from None


async def migrate(settings: Settings) -> list[str]:
    """Returns the names of the migrations that were missing."""
    async with _ready(settings, "fanpost migrate") as (database, applied):
        await Rotation(database, Timing()).begin()
        return applied


async def admin_key(settings: Settings) -> str:
    """Returns the key that `fanpost key` prints."""
    async with _ready(settings, "fanpost key") as (database, applied):
        if _FIRST_MIGRATION in applied:  # Otherwise a stray key in a shell would take the database from its roles.
            await Rotation(database, Timing()).begin()
        return settings.api_key[0] if settings.api_key else await generated_api_key(database)
