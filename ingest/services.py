"""What ingest's handlers share."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial

from ingest.access.authentication import Authenticator
from ingest.access.reveals import RepeatedReveals
from ingest.api.monitoring.backlog_counts import BacklogCounters, count_whole_backlog
from ingest.bodies import Bodies
from ingest.drain import Drain
from ingest.pulling.puller import Puller
from ingest.receiving.provider_calls import ProviderCalls
from ingest.receiving.provider_client import fetch
from ingest.receiving.rejections import Rejections
from ingest.receiving.verifier import Verifier
from shared.actions.sandbox import Sandbox
from shared.concurrency.clock import Clock
from shared.runtime.replica import Replica
from shared.store.database import DatabaseUnavailable
from shared.store.monitoring.backlogs import count_pipeline_backlogs


class Services:
    def __init__(self, replica: Replica) -> None:
        self.replica, self.settings = replica, replica.settings
        self.authenticator = Authenticator(replica)
        self.reveals = RepeatedReveals()
        self.bodies = Bodies(self.settings)
        fetcher = partial(fetch, allowed=self.settings.allow_networks, proxy_url=self.settings.proxy_url)
        self.verifier = Verifier(self.bodies, ProviderCalls(fetcher))
        self.rejections = Rejections(replica.admin_pool)
        self.backlog = BacklogCounters(count_whole_backlog)
        self.pipeline_backlogs = BacklogCounters(count_pipeline_backlogs)
        self.drain = Drain()
        self.sandbox = Sandbox(self.settings.plugin_timeout_seconds)
        self.puller = Puller(replica, self.sandbox, Clock())
        self.searches = asyncio.Semaphore(2)
        """Further searches wait, which leaves half of the pool to other calls."""

    async def open(self) -> None:
        await self.replica.register()
        await self.authenticator.open()
        self.replica.every(0.5, self.rejections.flush)
        self.replica.every(self.replica.timing.activity_interval_s, self.puller.activity.flush)

    async def close(self) -> None:
        with suppress(DatabaseUnavailable):
            await self.rejections.flush()
            await self.puller.activity.flush()
        await self.sandbox.close()
