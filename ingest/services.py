"""What ingest's handlers share."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from ingest.backlog import BacklogCounter
from ingest.bodies import Bodies
from ingest.receiving.rejections import Rejections
from shared.actions.sandbox import Sandbox
from shared.runtime.replica import Replica
from shared.store.database import DatabaseUnavailable
from shared.store.keys import stored_api_key


class Services:
    def __init__(self, replica: Replica) -> None:
        self.replica, self.settings, self.database = replica, replica.settings, replica.admin_pool
        self.bodies = Bodies(self.settings)
        self.rejections = Rejections(self.database)
        self.backlog = BacklogCounter(self.database)
        self.sandbox = Sandbox(self.settings.plugin_timeout_seconds)
        self.searches = asyncio.Semaphore(2)
        """Further searches wait, which leaves half of the pool to other calls."""
        self.api_keys: tuple[str, ...] = ()
        """Empty until the database has been reached and migrated."""

    async def open(self) -> None:
        await self.replica.register()
        self.api_keys = self.settings.api_key or (await stored_api_key(self.database.retrying()),)
        self.replica.every(0.5, self.rejections.flush)

    async def close(self) -> None:
        with suppress(DatabaseUnavailable):
            await self.rejections.flush()
        await self.sandbox.close()
