"""What subscribers are called in output. A URL can be a credential, so only its display form is ever printed."""

from __future__ import annotations

import re

from fanpost.client.api import Record

_URL = re.compile(r"(?:http|amqp)s?://\S*[^\s.,:;'\")]", re.IGNORECASE)


def is_temporary(subscriber: Record) -> bool:
    """Whether it deletes itself when idle, as the subscriber of `fanpost listen` does."""
    return subscriber.get("expiresAfterIdleSeconds") is not None


def label(name: str | None, display_url: str) -> str:
    return f"{name} ({display_url})" if name else display_url


def subscriber_label(subscriber: Record) -> str:
    return label(subscriber["name"], destination(subscriber))


def queue(subscriber: Record) -> str:
    """Describes where in its broker a subscriber's messages go. It is empty for other subscribers."""
    parts = {"exchange": subscriber.get("exchange"), "routing key": subscriber.get("routingKey")}
    return ", ".join(f"{words} {value}" for words, value in parts.items() if value)


def destination(subscriber: Record) -> str:
    """Returns the display URL, with what tells the subscriber from others that have the same."""
    detail = "(temporary)" if is_temporary(subscriber) else queue(subscriber)
    return f"{subscriber['displayUrl']} {detail}".rstrip()


def with_display_urls(message: str) -> str:
    """Returns the message with each URL in its display form, since a message may quote what was typed."""
    if not _URL.search(message):
        return message
    from shared.model.urls import display_url  # Loads pydantic.

    return _URL.sub(lambda match: display_url(match[0]), message)
