"""Works through the replays that were too large for one request."""

from __future__ import annotations

import asyncio
import time

from shared.actions.sandbox import Sandbox
from shared.broker.messages import to_splitters
from shared.runtime.replica import Replica
from shared.store.replays import advance_replay


class Replays:
    interval_s = 0.25

    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._replica, self._sandbox = replica, sandbox

    async def run_once(self) -> None:
        while True:
            started = time.monotonic()
            async with self._replica.queries.transaction(timeout_s=60) as session:
                reopened = await advance_replay(session, self._sandbox)
            if not reopened:
                return
            await self._replica.publisher.publish(to_splitters(reopened.reopening.rerun_ids, reopened.queued_at))
            await asyncio.sleep(4 * (time.monotonic() - started))  # Leaves most of the database to live traffic.
