"""What follows an answer."""

from __future__ import annotations

import random
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

from notifier.claims import Purpose
from notifier.health import LONGEST_PROBE_INTERVAL_S
from notifier.sending import Answer
from shared.model.subscriber import Schedule

_JITTER = 0.2


class Following(NamedTuple):
    state: Literal["succeeded", "failed", "retrying", "held"]
    failures: int
    delay_s: float = 0


def what_follows(answer: Answer, schedule: Schedule, failures: int, purpose: Purpose, *, went_down: bool) -> Following:
    if answer.error is None:
        return Following("succeeded", failures)
    asked_s = min(_retry_after_s(answer), schedule.max_delay_seconds)
    if purpose == "probe" and answer.is_trouble:  # It says nothing new, so it costs the delivery no attempt.
        return Following("retrying" if asked_s else "held", failures, asked_s)
    failures += 1
    if answer.status == 410 or purpose == "last try" or failures >= schedule.max_attempts:
        return Following("failed", failures)
    delay_s = min(schedule.delay_s(failures) * random.uniform(1 - _JITTER, 1 + _JITTER), schedule.max_delay_seconds)
    if went_down:  # There must be a held delivery to probe with.
        delay_s = min(delay_s, LONGEST_PROBE_INTERVAL_S)
    return Following("retrying", failures, max(delay_s, asked_s))


def _retry_after_s(answer: Answer) -> float:
    """Retry-After holds seconds or a date. Anything else asks for nothing."""
    if text := answer.retry_after:
        with suppress(ValueError):
            return max(0, float(text))
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(text)
            return max(0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - answer.started_at)
    return 0
