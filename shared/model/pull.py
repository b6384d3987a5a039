"""Pulling deliveries, and acknowledging them."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from shared.ids import ID_PATTERN
from shared.model.base import Model

_MOST_DELIVERIES = 1000
_RECEIPT = re.compile(rf"{ID_PATTERN}\.{ID_PATTERN}\.[0-9]{{1,10}}")

CLIENT_FAILED = "The client reported a failure"


def _checked_receipt(receipt: str) -> str:
    if not _RECEIPT.fullmatch(receipt):
        raise ValueError("is not the `receipt` of a pulled delivery")
    return receipt


class Pull(Model):
    max: int = Field(100, ge=1, le=_MOST_DELIVERIES)
    """The most deliveries to hand out. Fewer come once their bodies pass 8 MiB."""
    wait_seconds: float = Field(0, ge=0, le=60)
    """How long to wait if there is none."""
    lease_seconds: float | None = Field(None, ge=0.1, le=3600)
    """The time in which each must be acknowledged. The default is the subscriber's `timeoutSeconds`."""


class PulledDelivery(Model):
    receipt: str
    job_id: str
    attempt: int
    headers: dict[str, str]
    query: str
    """The sender's query, if the pipeline has `forwardQuery`."""
    body_base64: str


class Ack(Model):
    receipts: list[Annotated[str, AfterValidator(_checked_receipt)]] = Field(max_length=10 * _MOST_DELIVERIES)
    """The `receipt` of each delivery whose attempt is to end."""
    error: str | None = None
    """Why the attempts failed. Its first 4 KiB are logged as their answer."""


class Acknowledged(Model):
    count: int
    expired: list[str]
    """The receipts whose attempts had ended already, by an earlier ack, the lease's end or a cancellation."""
