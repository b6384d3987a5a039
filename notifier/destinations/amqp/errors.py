"""Says in plain words why a message was not confirmed. The broker's and aiormq's own texts may quote the login."""

from __future__ import annotations

import re
from typing import NamedTuple

from aiormq import exceptions as amqp

from shared.broker.causes import NOT_AMQP, refusal_cause, tls_cause
from shared.delivery.policy.attempts import ResultKind

BLOCKED = "The broker is blocked by an alarm: it is short of memory or disk space"
_LOST = "The connection was closed before the broker confirmed the message"
_TOO_LARGE = re.compile(r"message size \d+ is larger than (?:configured )?max size (\d+)")
_CAUSES: dict[type[BaseException], str] = {
    amqp.ChannelAccessRefused: "No permission: the user may not publish to this exchange, or with this routing key",
    amqp.ChannelNotFoundEntity: "The exchange does not exist",
}


class NotPublished(Exception):
    """The message is the cause, for the attempt log."""


class Failure(NamedTuple):
    """Nearly every failure is `unavailable`, because all of a subscriber's messages take the same route."""

    cause: str
    kind: ResultKind = "unavailable"
    was_answered: bool = False
    """Whether the broker judged this very message. It may then still take others."""


def failure_of(error: BaseException, *, was_open: bool, is_tls: bool) -> Failure:
    if isinstance(error, amqp.PublishError):
        return Failure("Unroutable: no queue has this name, or is bound with this routing key", was_answered=True)
    if isinstance(error, amqp.DeliveryError):
        return Failure("The broker refused the message (nack): a queue is full or unavailable", was_answered=True)
    if (limit := size_limit(error)) is not None:
        return Failure(f"The message is larger than the broker's limit of {limit} bytes", "rejected", True)
    cause = _named_cause(error) or tls_cause(error, is_opening_tls=is_tls and not was_open)
    return Failure(cause or (_LOST if was_open else NOT_AMQP))


def size_limit(error: BaseException) -> int | None:
    """Returns the broker's max_message_size, if it closed the channel because some message was larger."""
    found = isinstance(error, amqp.ChannelPreconditionFailed) and _TOO_LARGE.search(str(error))
    return int(found[1]) if found else None


def _named_cause(error: BaseException) -> str | None:
    if isinstance(error, NotPublished):
        return str(error)
    return refusal_cause(error) or next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), None)
