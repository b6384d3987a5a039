"""Pulls one subscriber's deliveries and acknowledges them, through outages of the server."""

from __future__ import annotations

import time
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fanpost.client.api import Client, Failure, NotFanpost, Record, Refused, ServerUnavailable
from fanpost.listening.threads import in_thread
from fanpost.terminal import counted, note
from shared.ids import created_at

_T = TypeVar("_T")
EXIT_TIMEOUT_S = 5
"""For the last calls of a command that was told to end."""
_AT_ONCE = 10
_WAIT_S = 20
_MARGIN_S = 10  # For the API's own time, beyond a wait or a handler's timeout.
_SHORTEST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 10


@dataclass(frozen=True)
class Delivery:
    receipt: str
    job_id: str
    attempt: int
    headers: dict[str, str]
    query: str
    body: bytes

    @classmethod
    def of(cls, pulled: Record) -> Delivery:
        body = b64decode(pulled["bodyBase64"])
        return cls(pulled["receipt"], pulled["jobId"], pulled["attempt"], pulled["headers"], pulled["query"], body)


class Outcome(NamedTuple):
    error: str | None
    show: Callable[[], None] = lambda: None
    """Is called in the main thread, so that the lines of several deliveries do not mix."""


Handle = Callable[[Delivery], Future[Outcome]]


class SubscriberGone(Failure):
    pass


def through_outages(call: Callable[[], _T]) -> _T:
    """Repeats the call for as long as the server is away, and says so once."""
    pause_s = 0.0
    while True:
        try:
            result = call()
        except (ServerUnavailable, Refused) as failure:
            if not _is_transient(failure):
                raise
            if not pause_s:
                note(f"{failure.message} Still trying.")
            pause_s = min(pause_s * 2 or _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S)
            time.sleep(pause_s)
        else:
            if pause_s:
                note("Fanpost answers again.")
            return result


def _is_transient(failure: ServerUnavailable | Refused) -> bool:
    """A proxy or a network's login page may answer in Fanpost's place for a while."""
    return isinstance(failure, ServerUnavailable | NotFanpost) or failure.status == 429 or failure.status >= 500


class Puller:
    def __init__(self, client: Client, subscriber_id: str, handler_timeout_s: float) -> None:
        # After a laptop has slept, its connection is dead and stays silent, so the answer is not awaited for long.
        self._client = client.with_timeout(_WAIT_S + _MARGIN_S)
        self._path = f"/subscribers/{subscriber_id}"
        self._lease_s = handler_timeout_s + _MARGIN_S
        self._handling: dict[Future[Outcome], Delivery] = {}
        self._receipts_by_error: defaultdict[str | None, list[str]] = defaultdict(list)
        self._undelivered_job_ids: set[str] = set()
        self._pulled_until = datetime.now(UTC)
        """The jobs from this time on may still wait to be pulled."""

    @property
    def delivered_until(self) -> datetime:
        """The jobs from this time on may not have reached the handler."""
        return min([self._pulled_until, *map(created_at, self._undelivered_job_ids)])

    def run(self, handle: Handle) -> None:
        """Pulls whenever the handler has room for a delivery. Ends only by an exception, such as SubscriberGone."""
        pull: Future[list[Delivery]] | None = None
        try:
            while True:
                if not pull and (room := _AT_ONCE - len(self._handling)):
                    pull, began_at = in_thread(partial(self._pull, room)), datetime.now(UTC)
                under_way: list[Future[Any]] = [*self._handling, *filter(None, [pull])]
                wait(under_way, return_when=FIRST_COMPLETED)
                if pull and pull.done():
                    pulled, pull = pull.result(), None
                    # The answer may have been read only after a sleep, and a backlog may stand behind its jobs.
                    self._pulled_until = min([began_at, *(created_at(each.job_id) for each in pulled)])
                    self._undelivered_job_ids |= {each.job_id for each in pulled}
                    for each in pulled:
                        self._handling[handle(each)] = each
                self._settle_finished()
                through_outages(self._acknowledge)
        finally:
            self._client = self._client.with_timeout(EXIT_TIMEOUT_S)
            with suppress(Failure):  # What is not acknowledged comes again when its lease runs out.
                self._acknowledge()

    def _pull(self, most: int) -> list[Delivery]:
        began, request = time.monotonic(), {"max": most, "waitSeconds": _WAIT_S, "leaseSeconds": self._lease_s}
        if not (pulled := through_outages(lambda: self._call("pull", request))):
            # A server that is stopping ends a wait at once.
            time.sleep(max(began + _SHORTEST_PAUSE_S - time.monotonic(), 0))
        return [Delivery.of(each) for each in pulled]

    def _settle_finished(self) -> None:
        for future in [each for each in self._handling if each.done()]:
            delivery, outcome = self._handling.pop(future), future.result()
            self._receipts_by_error[outcome.error].append(delivery.receipt)
            if not outcome.error:
                self._undelivered_job_ids.discard(delivery.job_id)
            outcome.show()

    def _acknowledge(self) -> None:
        for error, receipts in list(self._receipts_by_error.items()):
            answer = self._call("ack", {"receipts": receipts} | ({"error": error} if error else {}))
            del self._receipts_by_error[error]
            if expired := answer["expired"]:
                note(f"The lease of {counted(len(expired), 'delivery')} had ended, so expect a repeat.")

    def _call(self, action: str, body: Record) -> Any:
        try:
            return self._client.call("POST", f"{self._path}/{action}", body).data
        except Refused as refusal:
            if refusal.status == 404 and not isinstance(refusal, NotFanpost):
                raise SubscriberGone("The subscriber does not exist, or has been deleted.") from None
            raise
