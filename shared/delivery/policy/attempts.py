"""An attempt's kind and its result, in terms that hold for any destination."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

AttemptKind = Literal["direct", "released", "probe", "last try"]
"""A direct attempt follows a message, and the others come out of a hold. A probe and a last try go to a subscriber
that is down."""
ResultKind = Literal["delivered", "rejected", "unavailable", "gone"]
"""`rejected` says that the subscriber refused this delivery, which may be retried. `unavailable` suggests that it can
take none now, and `gone` that it never will."""


class AttemptResult(Struct, frozen=True):
    kind: ResultKind
    started_at: float
    """Unix seconds."""
    duration_ms: int
    error: str | None = None
    status_code: int | None = None
    """Only for the attempt log."""
    response: bytes | None = None
    """The start of the answer, with every secret blanked."""
    retry_after_s: float = 0
    is_overloaded: bool = False
    """Whether `retry_after_s` goes for all of the subscriber's deliveries."""
    was_answered: bool = False
