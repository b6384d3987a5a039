"""What subscribers are called in output. A URL can be a credential, so only its display form is ever printed."""

from __future__ import annotations

import re

from fanpost.client.api import Record

_URL = re.compile(r"https?://\S*[^\s.,:;'\")]", re.IGNORECASE)


def label(name: str | None, display_url: str) -> str:
    return f"{name} ({display_url})" if name else display_url


def subscriber_label(subscriber: Record) -> str:
    return label(subscriber["name"], subscriber["displayUrl"])


def with_display_urls(message: str) -> str:
    """Returns the message with each URL in its display form, since a message may quote what was typed."""
    if not _URL.search(message):
        return message
    from shared.model.urls import display_url  # Loads pydantic.

    return _URL.sub(lambda match: display_url(match[0]), message)
