"""How we wait for our own services. Deliveries are retried through the broker, never here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

T = TypeVar("T")
log = structlog.get_logger()


async def patiently(work: Callable[[], Awaitable[T]], outage: type[Exception], service: str) -> T:
    """Calls `work` until it ends in anything but an outage."""
    try:
        return await work()
    except outage as error:
        log.warning("waiting for a service", service=service, cause=str(error))

    def report(state: RetryCallState) -> None:
        if state.attempt_number % 30 == 0 and state.outcome:
            log.warning("still waiting for a service", service=service, cause=str(state.outcome.exception()))

    async def attempt() -> T:  # tenacity awaits only what is declared async.
        return await work()

    wait = wait_random_exponential(multiplier=0.1, max=1)
    return await AsyncRetrying(retry=retry_if_exception_type(outage), wait=wait, before_sleep=report)(attempt)
