"""Keeps access tokens, and lets all deliveries that need a new one wait for the same request."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from math import inf

from cachetools import LRUCache

from notifier.destinations.causes import timed_out
from notifier.destinations.http.request import Failure, Request
from notifier.destinations.http.sender import Sender
from notifier.destinations.http.token_request import (
    Credentials,
    Token,
    may_want_another_way,
    refusal_in,
    token_in,
    token_requests,
)
from shared.concurrency.clock import Clock
from shared.concurrency.tasks import spawn
from shared.concurrency.versioned_cache import MOST_ENTRIES

PAUSE_AFTER_FAILURE_S = 1
"""A token server that has failed is not asked again for this long, however many deliveries wait."""
_SHORTEST_TIMEOUT_S = 10
"""A token request also serves other subscribers, which may wait longer than the one that began it."""


@dataclass(slots=True)
class _Entry:
    requests: list[Request]
    """The one that worked last comes first."""
    token: Token | None = None
    fetching: asyncio.Task[Token | Failure] | None = None
    failure: Failure | None = None
    paused_until: float = -inf


class Tokens:
    def __init__(self, sender: Sender, default_headers: dict[str, str], clock: Clock) -> None:
        self._sender, self._default_headers, self._clock = sender, default_headers, clock
        self._entries: LRUCache[Credentials, _Entry] = LRUCache(MOST_ENTRIES)

    async def get(
        self, credentials: Credentials, refused: Token | None, deadline: float, timeout_s: float
    ) -> Token | Failure:
        """A refused token is kept until a new one has come, since other subscribers may still take it."""
        if not (entry := self._entries.get(credentials)):
            entry = self._entries[credentials] = _Entry(token_requests(credentials, self._default_headers))
        now, left_s = self._clock.monotonic(), deadline - time.perf_counter()
        if entry.token and entry.token is not refused and now < entry.token.use_until:
            return entry.token
        if entry.failure and entry.paused_until - now > left_s / 2:
            return entry.failure
        if not entry.fetching or entry.fetching.done():
            entry.fetching = spawn(self._fetch(entry, max(timeout_s, _SHORTEST_TIMEOUT_S)))
        try:
            return await asyncio.wait_for(asyncio.shield(entry.fetching), left_s)
        except TimeoutError:
            return _no_token(Failure(timed_out(timeout_s)))

    def discard(self, credentials: Credentials, token: Token) -> None:
        if (entry := self._entries.get(credentials)) and entry.token is token:
            entry.token = None

    async def close(self) -> None:
        running = [entry.fetching for entry in self._entries.values() if entry.fetching and entry.fetching.cancel()]
        await asyncio.gather(*running, return_exceptions=True)

    async def _fetch(self, entry: _Entry, timeout_s: float) -> Token | Failure:
        await self._clock.sleep(max(0, entry.paused_until - self._clock.monotonic()))
        outcome = await self._ask(entry.requests, timeout_s)
        if isinstance(outcome, Token):
            entry.token, entry.failure = outcome, None
        else:
            entry.failure, entry.paused_until = outcome, self._clock.monotonic() + PAUSE_AFTER_FAILURE_S
        return outcome

    async def _ask(self, requests: list[Request], timeout_s: float) -> Token | Failure:
        deadline, refusals = time.perf_counter() + timeout_s, []
        for place, request in enumerate(requests):
            asked_at = self._clock.monotonic()
            if isinstance(outcome := await self._sender.send(request, deadline, timeout_s), Failure):
                return _no_token(outcome)
            if token := token_in(outcome, asked_at):
                requests.insert(0, requests.pop(place))
                return token
            refusals.append(outcome)
            if not may_want_another_way(outcome):
                break
        return refusal_in(refusals, self._clock.time())


def _no_token(failure: Failure) -> Failure:
    return Failure(f"The token server gave no token. {failure.cause}")
