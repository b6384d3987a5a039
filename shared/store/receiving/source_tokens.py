"""The hashes of the pipelines' source tokens."""

from __future__ import annotations

from typing import NamedTuple

from shared.store import queries
from shared.store.database import Executor


class TokenHashes(NamedTuple):
    hashes: list[bytes]
    present_version: int
    """The version that a change would get now."""


async def list_token_hashes(db: Executor, after_version: int) -> TokenHashes:
    return await queries.row(db, TokenHashes, "list_token_hashes", after_version=after_version)
