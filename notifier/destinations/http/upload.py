"""A request's body. A large one is written in slices, since the transport copies all that it cannot send at once."""

from __future__ import annotations

import aiohttp
from aiohttp.abc import AbstractStreamWriter

_SLICE_BYTES = 2**16


class SlicedPayload(aiohttp.BytesPayload):
    def __init__(self, data: bytes) -> None:
        super().__init__(b"")
        self._data = data

    @property
    def size(self) -> int:
        return len(self._data)

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        for start in range(0, len(self._data), _SLICE_BYTES):
            await writer.write(self._data[start : start + _SLICE_BYTES])
