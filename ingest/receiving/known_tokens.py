"""Tells a pipeline's source token from a made-up one while the database is away."""

from __future__ import annotations

from shared.store.database import Database
from shared.store.receiving.source_tokens import list_token_hashes
from shared.store.security.keys import hash_of

_SLOWEST_COMMIT_US = 120 * 10**6


class KnownTokens:
    """The set may lack the newest tokens and keep deleted ones, so it only decides which requests are held."""

    def __init__(self, database: Database) -> None:
        self._database, self._after_version = database, 0
        self._hashes: set[bytes] = set()

    def __contains__(self, token: str) -> bool:
        return hash_of(token) in self._hashes

    def forget(self, token: str) -> None:
        """For a token that no pipeline has. If one is given it, even at this moment, `refresh` brings it back."""
        self._hashes.discard(hash_of(token))

    async def refresh(self) -> None:
        """A version is the time of a change, whose commit comes later. So each call looks back a little."""
        listed = await list_token_hashes(self._database, self._after_version)
        self._hashes.update(listed.hashes)
        self._after_version = listed.present_version - _SLOWEST_COMMIT_US
