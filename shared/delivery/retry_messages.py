"""The messages for retries. In a storm of failures, a subscriber's retries share messages."""

from __future__ import annotations

from collections.abc import Sequence

from shared.broker.messages import JOBS_PER_SHARED_MESSAGE, Notification, OutgoingMessage, to_notifiers
from shared.store.delivering.deliveries import AttemptRecord

_ORDINARY_RETRIES_PER_S = 300


class RetryAllowance:
    """Tells ordinary retries from a storm."""

    def __init__(self) -> None:
        self._second = self._used = 0

    def take(self, count: int, now: float) -> int:
        """Returns how many of these retries are still within this second's allowance."""
        if int(now) != self._second:
            self._second, self._used = int(now), 0
        self._used += count
        return max(0, min(count, _ORDINARY_RETRIES_PER_S - self._used + count))


def in_groups(retries: Sequence[AttemptRecord]) -> list[list[AttemptRecord]]:
    """Groups retries by subscriber and by number of failures. Each gets the delay of its group's first.

    No retry may have a delay that its subscriber asked for. The delays in a group then differ only by their jitter.
    """
    groups: list[list[AttemptRecord]] = []
    filling: dict[tuple[str, int], list[AttemptRecord]] = {}
    for record in retries:
        group = filling.get(key := (record.subscriber_id, record.failures))
        if group and len(group) < JOBS_PER_SHARED_MESSAGE:
            group.append(record._replace(delay_s=group[0].delay_s))
        else:
            filling[key] = [record]
            groups.append(filling[key])
    return groups


def retry_message(group: Sequence[AttemptRecord], now: float) -> OutgoingMessage:
    """Recording an attempt has raised its delivery's state version by one."""
    first, more = group[0], [(each.job_id, each.state_version + 1) for each in group[1:]]
    message = Notification(first.job_id, first.subscriber_id, first.state_version + 1, 0, now + first.delay_s, more)
    return to_notifiers(message, first.delay_s)
