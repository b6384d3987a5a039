"""Postpones the expiry of temporary subscribers that pull. It is buffered, so that no call waits for an edit's lock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from shared.store.database import Database
from shared.store.delivering.leases import note_pulls


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._open_calls = Counter[str]()
        self._unnoted: set[str] = set()

    @contextmanager
    def during_call(self, subscriber_id: str) -> Iterator[None]:
        self._open_calls[subscriber_id] += 1
        try:
            yield
        finally:
            self._open_calls[subscriber_id] -= 1
            if not self._open_calls[subscriber_id]:
                del self._open_calls[subscriber_id]
            self._unnoted.add(subscriber_id)

    async def flush(self) -> None:
        """The subscribers whose rows are locked stay in the buffer, and all do if the database is away."""
        ids, self._unnoted = [*self._unnoted.union(self._open_calls)], set()
        try:
            if ids:
                ids = await note_pulls(self._database, ids)
        finally:
            self._unnoted.update(ids)
