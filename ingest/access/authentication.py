"""Finds the caller that a request's key stands for."""

from __future__ import annotations

import hmac
import time
from datetime import UTC, datetime
from typing import NamedTuple

from cachetools import LRUCache

from ingest.access.caller import Caller
from ingest.errors import RequestError
from shared.concurrency.batching import Batcher
from shared.concurrency.retrying import retry_while_unavailable
from shared.model.keys import CONFIGURED_KEY_NAME, GENERATED_KEY_NAME
from shared.runtime.replica import Replica
from shared.store.configuration.subscribers import get_subscribers
from shared.store.database import DatabaseUnavailable
from shared.store.security.keys import generated_api_key, hash_of, use_keys

_TRUSTED_S = 0.5
"""A key is looked up again after this time, which bounds how long another replica accepts a revoked one."""
_MOST_CACHED = 10_000


class _Known(NamedTuple):
    caller: Caller
    trusted_until: float


class Authenticator:
    """It compares only hashes, so the time that it takes tells nothing of a key."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._own_keys: dict[bytes, Caller] = {}
        self._known: LRUCache[bytes, _Known] = LRUCache(_MOST_CACHED)
        self._lookups = Batcher(self._look_up, size=1000, pause_s=0.004)

    @property
    def is_open(self) -> bool:
        return bool(self._own_keys)

    async def open(self) -> None:
        name, keys = CONFIGURED_KEY_NAME, self._replica.settings.api_key
        if not keys:
            name = GENERATED_KEY_NAME
            keys = (await retry_while_unavailable(lambda: generated_api_key(self._replica.admin_pool)),)
        self._own_keys = {hash_of(key): Caller("admin", name) for key in keys}

    async def caller_of(
        self, authorization: str, subscriber_id: str | None = None, *, outlasts_database: bool = False
    ) -> Caller:
        """With a `subscriber_id`, that subscriber's secret passes too.

        With `outlasts_database`, a key that was valid at its last lookup passes while the database is away.
        """
        scheme, _, key = authorization.partition(" ")
        key, caller = key.strip(), None
        if scheme.lower() == "bearer":
            if subscriber_id and key.startswith("whsec_"):
                caller = await self._subscriber_with(hash_of(key), subscriber_id)
            caller = caller or await self._find(hash_of(key), outlasts_database)
        if not caller and subscriber_id:
            raise RequestError(
                401,
                "unauthorized",
                "Send this subscriber's secret, or a valid API key, as `Authorization: Bearer KEY`.",
            )
        if not caller or (caller.expires_at and caller.expires_at <= datetime.now(UTC)):
            raise RequestError(
                401, "unauthorized", "Send a valid API key as `Authorization: Bearer KEY`. `fanpost key` prints one."
            )
        return caller

    def forget(self, key_id: str) -> None:
        for hash_ in [hash_ for hash_, known in self._known.items() if known.caller.key_id == key_id]:
            del self._known[hash_]

    async def _subscriber_with(self, hash_: bytes, subscriber_id: str) -> Caller | None:
        """After a rotation, an earlier secret passes for as long as it signs."""
        if not (subscriber := (await get_subscribers(self._replica.admin_pool, [subscriber_id])).get(subscriber_id)):
            return None
        now = datetime.now(UTC)
        secrets = [subscriber.secret, *(old.secret for old in subscriber.old_secrets if old.expires_at > now)]
        if not any(hmac.compare_digest(hash_, hash_of(secret)) for secret in secrets):
            return None
        return Caller("operator", "subscriber", scope=(subscriber.pipeline_id,), is_subscriber=True)

    async def _find(self, hash_: bytes, outlasts_database: bool) -> Caller | None:
        for own_hash, caller in self._own_keys.items():
            if hmac.compare_digest(hash_, own_hash):
                return caller
        known = self._known.get(hash_)
        if known and time.monotonic() < known.trusted_until:
            return known.caller
        try:
            return await self._lookups.submit(hash_)
        except DatabaseUnavailable:
            if known and outlasts_database:
                return known.caller
            raise

    async def _look_up(self, hashes: list[bytes]) -> list[Caller | None]:
        trusted_until = time.monotonic() + _TRUSTED_S
        found = {
            key.hash: Caller(
                key.role, key.name, key.id, None if key.scope is None else tuple(key.scope), key.expires_at
            )
            for key in await use_keys(self._replica.hot_pool, set(hashes))
        }
        for hash_ in hashes:
            if hash_ in found:
                self._known[hash_] = _Known(found[hash_], trusted_until)
            else:
                self._known.pop(hash_, None)
        return [found.get(hash_) for hash_ in hashes]
