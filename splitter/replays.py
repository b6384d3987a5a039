"""Works through the replays that were too large for one request."""

from __future__ import annotations

import asyncio
import time

from shared.actions.sandbox import Sandbox
from shared.replays import TRANSACTION_TIMEOUT_S, replay_slice
from shared.runtime.replica import Replica
from shared.store.replays import lock_next_replay

_REST_PER_WORK = 4
"""After each slice the loop rests this many times as long, which leaves most of the database to live traffic."""


class Replays:
    def __init__(self, replica: Replica, sandbox: Sandbox) -> None:
        self._replica, self._sandbox = replica, sandbox

    async def run_once(self) -> None:
        while True:
            started = time.monotonic()
            async with self._replica.admin_pool.transaction(TRANSACTION_TIMEOUT_S) as session:
                if not (replay := await lock_next_replay(session)):
                    return
                replayed = await replay_slice(session, self._sandbox, replay)
            await self._replica.publisher.publish(replayed.messages)
            await asyncio.sleep(_REST_PER_WORK * (time.monotonic() - started))
