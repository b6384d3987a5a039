"""Subscribers' URLs: what is valid, what is shown, and what goes on the wire."""

from __future__ import annotations

import re
import string
from base64 import b64encode
from urllib.parse import quote, unquote_to_bytes, urlsplit

from yarl import URL

from shared.model.base import HIDDEN

_CREDENTIALS = re.compile(r"^(?P<scheme>[^/]*//)(?P<user>[^/?#:]*)(?::(?P<password>[^/?#]*))?@")


def checked_url(url: str) -> str:
    url = url.strip()
    if re.search(r"[\x00-\x1f\x7f]", url):
        raise ValueError("must not hold control characters")
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    try:
        target = request_url(url)
    except ValueError:
        raise ValueError("has an invalid host or port; in a password, write / ? # as %2F %3F %23") from None
    if not re.fullmatch(r"[\w.:%-]+", target.raw_host or "") or target.port == 0:
        raise ValueError("has no valid host and port")
    return url


def shown_url(url: str) -> str:
    """With the password hidden, or the user name if it stands alone, since it is then a token."""
    if not (match := _CREDENTIALS.match(url)):
        return url
    credentials = f"{match['user']}:{HIDDEN}" if match["password"] else HIDDEN
    return f"{match['scheme']}{credentials}@{url[match.end() :]}"


def restored_url(url: str, stored: str | None) -> str:
    """Puts the stored credentials back into a URL that was read with them hidden."""
    match = _CREDENTIALS.match(url)
    if not match or (match["password"] or match["user"]) != HIDDEN:
        return url
    # A hidden password follows its URL to a new path, but never to a new host.
    kept = _CREDENTIALS.match(stored or "")
    if not stored or not kept or urlsplit(shown_url(stored))[:2] != urlsplit(url)[:2]:
        raise ValueError(f"holds {HIDDEN}, but no password is stored for that user and host")
    return kept[0] + url[match.end() :]


def request_url(url: str) -> URL:
    """The URL as it was saved. Only what cannot stand in a request line is escaped."""
    parts = urlsplit(url)
    origin = URL(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")
    target = quote(f"{parts.path}?{parts.query}" if parts.query else parts.path, safe=string.punctuation)
    return URL(f"{origin.origin()}{target}", encoded=True)


def basic_authorization(url: str) -> str | None:
    if not (match := _CREDENTIALS.match(url)):
        return None
    return "Basic " + b64encode(unquote_to_bytes(f"{match['user']}:{match['password'] or ''}")).decode()
