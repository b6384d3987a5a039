"""Pulls one subscriber's deliveries and acknowledges them, through outages of the server."""

from __future__ import annotations

import time
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from fanpost.client.api import Client, Failure, NotFanpost, Record, Refused, ServerUnavailable
from fanpost.terminal import counted, note

_T = TypeVar("_T")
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


Settle = Callable[[Delivery, str | None], None]
"""Takes a delivery, and why it failed if it did."""
Handle = Callable[[list[Delivery], Settle], None]


class SubscriberGone(Failure):
    pass


def through_outages(call: Callable[[], _T]) -> _T:
    """Repeats the call for as long as the server is away, and says so once."""
    pause_s = 0.0
    while True:
        try:
            result = call()
        except (ServerUnavailable, Refused) as failure:
            if not _may_pass(failure):
                raise
            if not pause_s:
                note(f"{failure.message} Still trying.")
            pause_s = min(pause_s * 2 or _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S)
            time.sleep(pause_s)
        else:
            if pause_s:
                note("Fanpost answers again.")
            return result


def _may_pass(failure: ServerUnavailable | Refused) -> bool:
    """A proxy or a network's login page may answer in Fanpost's place for a while."""
    return isinstance(failure, ServerUnavailable | NotFanpost) or failure.status == 429 or failure.status >= 500


class Puller:
    def __init__(self, client: Client, subscriber_id: str, handler_timeout_s: float) -> None:
        # After a laptop has slept, its connection is dead and stays silent, so the answer is not awaited for long.
        self._client = replace(client, timeout_s=_WAIT_S + _MARGIN_S)
        self._path = f"/subscribers/{subscriber_id}"
        self._request = {"max": _AT_ONCE, "waitSeconds": _WAIT_S, "leaseSeconds": handler_timeout_s + _MARGIN_S}
        self._receipts_by_error: defaultdict[str | None, list[str]] = defaultdict(list)
        self.last_pulled_at = datetime.now(UTC)
        """When the last pull that got an answer began. Its answer may have been read only after a sleep."""

    def run(self, handle: Handle) -> None:
        """Ends only by an exception, such as SubscriberGone."""
        try:
            while True:
                began, began_at = time.monotonic(), datetime.now(UTC)
                pulled = through_outages(lambda: self._call("pull", self._request))
                self.last_pulled_at = began_at
                if pulled:
                    handle([Delivery.of(each) for each in pulled], self._settle)
                    through_outages(self._acknowledge)
                else:  # A server that is stopping ends a wait at once.
                    time.sleep(max(began + _SHORTEST_PAUSE_S - time.monotonic(), 0))
        finally:
            self._client = self._client.impatient()
            with suppress(Failure):  # What is not acknowledged comes again when its lease runs out.
                self._acknowledge()

    def _settle(self, delivery: Delivery, error: str | None) -> None:
        self._receipts_by_error[error].append(delivery.receipt)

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
