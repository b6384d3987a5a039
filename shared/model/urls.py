"""Subscribers' URLs: what is valid, what is shown, and what goes on the wire."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

from yarl import URL

from shared.basic_auth import basic_header
from shared.model.headers import is_credential
from shared.model.secrecy import HIDDEN, NotStored, Secrecy

_CREDENTIALS = re.compile(r"^(?P<scheme>[^/]*//)(?P<user>[^/?#:]*)(?::(?P<password>[^/?#]*))?@")
_PARTS = re.compile(r"(?P<origin>[^/]*//[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?")
_WORD = r"(?:[a-z]{1,15}|[A-Z][a-z]{2,14})(?:[A-Z][a-z]{2,14}){0,3}[0-9]{0,2}|[0-9]{1,4}|[A-Z]{1,4}"
_WORDS = re.compile(rf"(?:{_WORD})(?:[-_.](?:{_WORD})){{0,5}}")
# Six consonants in a row, a capitalised word without a vowel, hexadecimal digits, or a phrase that calls itself secret.
_NO_WORDS = re.compile(r"(?i:[b-df-hj-np-tv-xz]{6}|^[0-9a-f]{8,}$|secret)|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-z]+(?![a-z])")
_LONG_ODD_WORD = re.compile(r"[a-z]{12}(?<!ion|ing|ent|ive|ity|ook|ack|ers|ons|nts|ies|oks|ngs|cks)(?![a-z])")
_SHORTEST_TOKEN_CHARS = 6

MAX_URL_CHARS = 8000
PULL = "pull"
"""Stands in place of the display URL and the host of a subscriber that pulls its deliveries."""


def is_broker_url(url: str) -> bool:
    return url.lower().startswith(("amqp://", "amqps://"))


def checked_http_url(url: str) -> str:
    if not url.strip().lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return checked_url(url)


def checked_url(url: str) -> str:
    url = url.strip()
    if re.search(r"[\x00-\x1f\x7f]", url):
        raise ValueError("must not hold control characters")
    if not (url.lower().startswith(("http://", "https://")) or is_broker_url(url)):
        raise ValueError("must start with http:// or https://, or with amqp:// or amqps:// for a RabbitMQ")
    try:
        target = request_url(url)
    except ValueError:
        raise ValueError(
            "has an invalid host or port; in a password, write / ? # as %2F %3F %23, and [ ] as %5B %5D"
        ) from None
    if not re.fullmatch(r"[\w.:%-]+", target.raw_host or "") or target.port == 0:
        raise ValueError("has no valid host and port")
    return url


def shown_url(url: str) -> str:
    """Returns the URL with the password hidden, or the user name if it stands alone, since it is then a token."""
    if not (match := _CREDENTIALS.match(url)):
        return url
    credentials = f"{match['user']}:{HIDDEN}" if match["password"] else HIDDEN
    return f"{match['scheme']}{credentials}@{url[match.end() :]}"


@lru_cache(1024)
def display_url(url: str | None) -> str:
    """Returns the URL with credentials, query values, the fragment and path segments that look like tokens hidden."""
    return "".join(map(_shown, _pieces(url))) if url and url != PULL else PULL


def host_of(url: str | None) -> str:
    return request_url(url).host_port_subcomponent or "" if url and url != PULL else PULL


def is_same_host(old_url: str | None, new_url: str | None) -> bool:
    """Whether what was meant for the old URL may go to the new one. A move from HTTP to HTTPS is allowed."""
    if not (old_url and new_url):
        return old_url == new_url
    old, new = request_url(old_url), request_url(new_url)
    upgraded = (old.scheme, old.port, new.scheme, new.port) == ("http", 80, "https", 443)
    return old.host == new.host and (upgraded or (old.scheme, old.port) == (new.scheme, new.port))


def _looks_like_token(segment: str) -> bool:
    """A segment counts as a token unless it is short or reads as words, because tokens have no common form."""
    if len(segment) < _SHORTEST_TOKEN_CHARS:
        return False
    return not _WORDS.fullmatch(segment) or bool(_NO_WORDS.search(segment) or _LONG_ODD_WORD.search(segment))


class _Piece(NamedTuple):
    text: str
    is_secret: bool = False
    place: str = ""
    """Where a piece that may be secret stands: after which user name or path, or in which parameter."""


def _pieces(url: str) -> Iterator[_Piece]:
    """Cuts a URL into consecutive pieces."""
    parts = _PARTS.fullmatch(url)
    assert parts
    if login := _CREDENTIALS.match(url):
        yield _Piece(login["scheme"])
        user = _Piece(login["user"], _looks_like_token(login["user"]), "user")
        if login["password"]:
            yield from (user, _Piece(":"), _Piece(login["password"], True, f"password of {_shown(user)}"))
        else:
            yield _Piece(url[login.start("user") : login.end() - 1], True, "login")
    yield _Piece(parts["origin"][login.end() - 1 if login else 0 :])
    path = ""
    for before, segment in pairwise(parts["path"].split("/")):
        # One word is a token after a name such as `key`, and after another token, as in Zapier's URLs.
        follows_label = is_credential(before.lower()) or (
            path.endswith(HIDDEN) and segment.isalpha() and segment.islower()
        )
        piece = _Piece(
            segment, (follows_label and len(segment) >= _SHORTEST_TOKEN_CHARS) or _looks_like_token(segment), f"{path}/"
        )
        yield from (_Piece("/"), piece)
        path += f"/{_shown(piece)}"
    seen: Counter[str] = Counter()
    for parameter in parts["query"].split("&") if parts["query"] is not None else ():
        yield _Piece("&" if seen else "?")
        name, equals, value = parameter.partition("=")
        # A parameter without a value may be a bare token, whose base64 padding reads as `=`.
        label, text = (name + equals, value) if value.strip("=") else ("", parameter)
        seen[label] += 1
        yield from (_Piece(label), _Piece(text, bool(label) or _looks_like_token(text), f"?{label} {seen[label]}"))
    if parts["fragment"] is not None:
        yield from (_Piece("#"), _Piece(parts["fragment"], bool(parts["fragment"]), "#"))


def _shown(piece: _Piece) -> str:
    return HIDDEN if piece.is_secret else piece.text


class SecretUrl(Secrecy):
    """For a URL, which can be a credential, as Slack's and Discord's are."""

    def hidden(self, value: str | None) -> str | None:
        return value and display_url(value)

    def restored(self, sent: str | None, stored: str | None) -> str | None:
        """A hidden piece is kept if it stands in the same place, on the same host. The rest may have been edited."""
        if not sent or HIDDEN not in sent or sent == stored:
            return sent
        if stored and sent == shown_url(stored):
            return stored
        kept = _pieces(stored) if stored and is_same_host(stored, sent) else ()
        known = {piece.place: piece.text for piece in kept if piece.is_secret}
        pieces = list(_pieces(sent))
        if any(HIDDEN in piece.text and (piece.text != HIDDEN or piece.place not in known) for piece in pieces):
            raise NotStored(f"holds {HIDDEN}, but nothing is stored for that part and host; send the whole URL")
        return "".join(known[piece.place] if piece.text == HIDDEN else piece.text for piece in pieces)

    def texts(self, value: str | None) -> Iterator[str]:
        if not value:
            return
        for piece in _pieces(value):
            if piece.is_secret:
                yield from (piece.text, unquote(piece.text))
        if authorization := basic_authorization(value):
            yield authorization.removeprefix("Basic ")


@lru_cache(1024)
def request_url(url: str) -> URL:
    """Returns the URL as it was saved. Only what cannot stand in a request line is escaped."""
    parts = urlsplit(url)
    origin = URL(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")
    target = quote(f"{parts.path}?{parts.query}" if parts.query else parts.path, safe=string.punctuation)
    return URL(f"{origin.origin()}{target}", encoded=True)


def basic_authorization(url: str) -> str | None:
    if not (match := _CREDENTIALS.match(url)):
        return None
    return basic_header(unquote_to_bytes(f"{match['user']}:{match['password'] or ''}"))
