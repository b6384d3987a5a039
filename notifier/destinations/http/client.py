"""Makes one attempt at an HTTP subscriber: a signed request, with an access token if the subscriber needs one."""

from __future__ import annotations

import time
from importlib.metadata import version
from typing import Self

from cachetools import TTLCache

from notifier.destinations.http.request import Failure, Request, Response
from notifier.destinations.http.sender import Sender
from notifier.destinations.http.statuses import result_of
from notifier.destinations.http.tls import TlsConfig
from notifier.destinations.http.token_request import Credentials
from notifier.destinations.http.tokens import Tokens
from shared.concurrency.clock import Clock
from shared.concurrency.versioned_cache import MOST_ENTRIES
from shared.delivery.bodies import OutgoingBody
from shared.delivery.headers import signed_headers
from shared.delivery.policy.attempts import AttemptResult
from shared.delivery.targets import Target
from shared.model.echoes import EchoBlanker
from shared.model.queries import with_query
from shared.settings import Settings
from shared.timing import Timing

NO_RENEWAL_S = 10
"""After a subscriber has answered a renewed token with 401 too, its 401s renew no token for this long."""
_DEFAULT_HEADERS = {"user-agent": f"Fanpost/{version('fanpost')}", "accept-encoding": "identity"}


class HttpDestination:
    def __init__(self, settings: Settings, timing: Timing, clock: Clock) -> None:
        self._clock = clock
        self._sender = Sender(settings, timing)
        self._proxy_secrets: tuple[EchoBlanker, ...] = (self._sender.proxy.echoes,) if self._sender.proxy else ()
        self._tokens = Tokens(self._sender, _DEFAULT_HEADERS, clock)
        self._refusing: TTLCache[tuple[str, Credentials], bool] = TTLCache(MOST_ENTRIES, NO_RENEWAL_S, clock.monotonic)

    async def __aenter__(self) -> Self:
        await self._sender.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._tokens.close()
        await self._sender.__aexit__()

    async def send(self, target: Target, body: OutgoingBody) -> AttemptResult:
        started_at, stopwatch = self._clock.time(), time.perf_counter()
        settings = target.settings
        deadline = stopwatch + settings.timeout_seconds
        if settings.auth:
            outcome, own_secrets = await self._send_with_token(
                target, Credentials(settings.auth, settings.tls), _request(target, body, started_at), deadline
            )
        else:
            outcome = await self._sender.send(_request(target, body, started_at), deadline, settings.timeout_seconds)
            own_secrets = self._proxy_secrets
        duration_ms = round((time.perf_counter() - stopwatch) * 1000)
        if isinstance(outcome, Response):
            answer = outcome.body_start and target.echoes.blank(outcome.body_start, *own_secrets)
            return result_of(outcome.status, started_at, duration_ms, answer, outcome.retry_after)
        cause, wait_s = outcome
        return AttemptResult(
            "unavailable", started_at, duration_ms, cause, retry_after_s=wait_s, is_overloaded=bool(wait_s)
        )

    async def _send_with_token(
        self, target: Target, credentials: Credentials, request: Request, deadline: float
    ) -> tuple[Response | Failure, tuple[EchoBlanker, ...]]:
        """Also returns the secrets that were sent beside the subscriber's, which its answer may repeat.

        A 401 has the token renewed, and the request sent once more.
        After a 403 the next attempt gets a new token, since the missing permission may have been granted by then.
        """
        timeout_s, refused, key = target.settings.timeout_seconds, None, (target.id, credentials)
        while True:
            if isinstance(token := await self._tokens.get(credentials, refused, deadline, timeout_s), Failure):
                return token, ()
            request.headers["authorization"] = f"Bearer {token.text}"
            outcome = await self._sender.send(request, deadline, timeout_s)
            status = outcome.status if isinstance(outcome, Response) else None
            if status == 401 and refused:
                self._refusing[key] = True
            elif status == 401 and key not in self._refusing:
                refused = token
                continue
            elif status == 403 and key not in self._refusing:
                self._refusing[key] = True
                self._tokens.discard(credentials, token)
            return outcome, (token.echoes, *([refused.echoes] if refused else []), *self._proxy_secrets)


def _request(target: Target, body: OutgoingBody, now: float) -> Request:
    settings = target.settings
    assert body.data is not None
    return Request(
        settings.method,
        with_query(target.url, body.query) if body.query else target.url,
        _DEFAULT_HEADERS | signed_headers(target, body, now),
        body.data,
        TlsConfig.of(settings.tls) if settings.tls else None,
    )
