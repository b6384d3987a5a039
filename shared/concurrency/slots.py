"""Shares out a limited number of slots, and the memory that they take, among owners."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple


class Capacity(NamedTuple):
    slots: int
    size_bytes: int


class FairSlots:
    """An owner's first slot may use the whole capacity, and its further ones only the common part.

    Busy owners therefore leave room for a newcomer. If nothing is in use, any size fits.
    """

    def __init__(self, *, common: Capacity, whole: Capacity) -> None:
        self._common, self._whole = common, whole
        self._used = Capacity(0, 0)
        self._by_owner = Counter[str]()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self, owner: str, size_bytes: int) -> AsyncIterator[None]:
        while not self._fits(owner, size_bytes):
            self._freed.clear()
            await self._freed.wait()
        self._count(owner, 1, size_bytes)
        try:
            yield
        finally:
            self._count(owner, -1, -size_bytes)
            self._freed.set()
            await asyncio.sleep(0)  # Those that waited go first, before this owner can ask again.

    def _fits(self, owner: str, size_bytes: int) -> bool:
        used, most = self._used, self._common if self._by_owner[owner] else self._whole
        return not used.slots or (used.slots < most.slots and used.size_bytes + size_bytes <= most.size_bytes)

    def _count(self, owner: str, slots: int, size_bytes: int) -> None:
        self._used = Capacity(self._used.slots + slots, self._used.size_bytes + size_bytes)
        self._by_owner[owner] += slots
        if not self._by_owner[owner]:
            del self._by_owner[owner]
