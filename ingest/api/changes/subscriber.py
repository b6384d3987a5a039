"""Applies a request to a subscriber, or to a pipeline's set of them, without I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake

from ingest.api.changes.secrets import restored, with_secret, with_secrets_hidden
from ingest.api.checks.actions import check_actions
from ingest.api.checks.destination import checked_destination
from ingest.api.checks.tls import checked_tls
from ingest.api.lookup import require_readable
from ingest.api.requests import invalid_request
from ingest.errors import RequestError, invalid_field
from shared.ids import new_id
from shared.model.pipeline import NewPipeline, short_form_subscribers
from shared.model.secrecy import HIDDEN, secret_fields
from shared.model.setting import implied_settings
from shared.model.subscriber import NewSubscriber, SubscriberChange, SubscriberSettings
from shared.model.urls import basic_authorization, display_url, is_same_host, shown_url
from shared.settings import Settings
from shared.signatures import new_secret
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber

_SECOND_URL = re.compile(r"^[^?#]*[,;\s]https?://|\shttps?://", re.IGNORECASE)
_OTHER_HOST = "was saved for another host, so it must be given again or removed"

_SPELLINGS: tuple[tuple[Callable[[str], str], bool], ...] = (
    (str, False),
    (shown_url, False),
    (shown_url, True),
    (display_url, True),
)
"""How a stored URL is compared, and whether with URLs that have hidden parts."""

_Likeness = Callable[[SubscriberSettings], Hashable]
_LIKENESSES: tuple[_Likeness, ...] = (
    lambda each: (each.exchange or "", each.routing_key or "", each.when, frozenset(each.event_types)),
    lambda each: (each.exchange or "", each.routing_key or ""),
    lambda _: None,
)


class Entry(NamedTuple):
    field: str
    url_field: str
    given: NewSubscriber


def entries_of(change: NewPipeline) -> list[Entry] | None:
    """Returns None if the request leaves the set as it is."""
    given = change.model_fields_set
    if "subscriber_urls" in given and "subscribers" in given:
        raise invalid_field("subscribers", "cannot be combined with subscriberUrls")
    if "subscriber_urls" in given:
        fields = short_form_subscribers(change.subscriber_urls)
        return [Entry(field, field, NewSubscriber(url=url)) for url, field in fields.items()]
    if "subscribers" in given:
        return [Entry(f"subscribers[{n}]", f"subscribers[{n}].url", each) for n, each in enumerate(change.subscribers)]
    return None


def changed_set(
    stored: StoredPipeline, entries: list[Entry], server: Settings
) -> tuple[dict[str, StoredSubscriber], dict[str, str]]:
    """Returns the subscribers and the field of each one's entry, both by id.

    A temporary subscriber belongs to whoever pulls from it, so it stays although no entry names it.
    """
    subscribers = {id_: each for id_, each in stored.subscribers.items() if each.settings.expires_after_idle_seconds}
    places: dict[str, str] = {}
    for entry, old in zip(entries, _matches(stored.subscribers, entries), strict=True):
        new = changed_subscriber(old, stored.id, entry.given, server, entry.url_field, f"{entry.field}.")
        subscribers[new.id], places[new.id] = new, entry.field
    names = {each.settings.name for id_, each in subscribers.items() if id_ not in places}
    for id_, field in places.items():
        if (name := subscribers[id_].settings.name) and name in names:
            raise name_taken(f"{field}.name")
        names.add(name)
    return dict(sorted(subscribers.items())), places


def name_taken(field: str) -> RequestError:
    return invalid_field(field, "is the name of another subscriber of this pipeline")


def _matches(stored: dict[str, StoredSubscriber], entries: list[Entry]) -> list[StoredSubscriber | None]:
    """Returns the subscriber that each entry stands for: by id, else by name, else by URL."""
    free = dict(stored)
    matches: list[StoredSubscriber | None] = []
    for field, _, given in entries:
        if given.id in stored and given.id not in free:
            raise invalid_field(f"{field}.id", "is repeated")
        # An unknown id is ignored, so that what was read from one pipeline or server can be sent to another.
        matches.append(free.pop(given.id or "", None))
    by_name = {each.settings.name: each.id for each in free.values() if each.settings.name}
    matches = [
        old or free.pop(by_name.get(e.given.name or "", ""), None) for old, e in zip(matches, entries, strict=True)
    ]
    # Whole URLs are matched first, which leaves fewer candidates for a URL with hidden parts. Subscribers that share a
    # URL, or that pull, go first to the entries that describe them best, wherever those stand in the list.
    for likeness, (spelling, hidden) in product(_LIKENESSES, _SPELLINGS):
        if not free or all(matches):
            break
        groups = _grouped(free.values(), spelling, likeness)
        for index, (_, url_field, given) in enumerate(entries):
            if matches[index] or (HIDDEN in (sent := given.url or "")) != hidden:
                continue
            if alike := groups.get((sent if hidden or not sent else spelling(sent), likeness(given))):
                if hidden and any(each.settings.url != alike[0].settings.url for each in alike):
                    raise invalid_field(url_field, "fits several subscribers; give its id, its name or its whole URL")
                matches[index] = free.pop(alike.pop(0).id)
    return matches


def _grouped(
    subscribers: Iterable[StoredSubscriber], spelling: Callable[[str], str], likeness: _Likeness
) -> dict[tuple[str, Hashable], list[StoredSubscriber]]:
    groups = defaultdict(list)
    for each in subscribers:
        if not (settings := each.settings).expires_after_idle_seconds:  # It is a developer's, and never an entry's.
            groups[spelling(settings.url) if settings.url else "", likeness(settings)].append(each)
    return groups


def changed_subscriber(
    old: StoredSubscriber | None,
    pipeline_id: str,
    change: NewSubscriber | SubscriberChange,
    server: Settings,
    url_field: str = "url",
    within: str = "",
) -> StoredSubscriber:
    if old:
        require_readable(old)
    stored = old.settings if old else None
    fields = {name: getattr(change, name) for name in change.model_fields_set - {"id", "secret"}}
    for switch in implied_settings(
        SubscriberSettings, {to_camel(name): value for name, value in fields.items() if value}
    ):
        fields.setdefault(to_snake(switch), True)
    if fields.get("url"):
        fields.setdefault("pull", False)
    sent_url = fields.pop("url", stored.url if stored and not fields.get("pull") else None)
    url = _changed_url(sent_url, stored.url if stored else None, url_field)
    kept = {name: getattr(stored, name) for name in stored.model_fields_set} if stored else {}
    try:
        settings = SubscriberSettings.model_validate(kept | _with_secrets(fields, stored, url, within) | {"url": url})
    except ValidationError as error:  # A restored secret can take a value past its limit.
        raise invalid_request(error, within.rstrip(".")) from None
    if "actions" in fields and not (stored and stored.actions == settings.actions):
        check_actions(settings.actions, within)
    settings = checked_destination(settings, stored, server, url_field, within)
    settings = checked_tls(settings, stored, within)
    _require_one_authorization(settings, within)
    if not old:
        return StoredSubscriber(
            new_id(), pipeline_id, settings, new_secret() if change.secret == HIDDEN else change.secret
        )
    new = replace(old, settings=settings)
    return new if change.secret in (HIDDEN, old.secret) else with_secret(new, change.secret, datetime.now(UTC))


def _require_one_authorization(settings: SubscriberSettings, within: str) -> None:
    if settings.auth and "authorization" in map(str.lower, settings.headers):
        raise invalid_field(f"{within}auth", "sets the Authorization header, which headers sets too; remove one")
    if settings.auth and basic_authorization(settings.url or ""):
        raise invalid_field(f"{within}auth", "sets the Authorization header, as the URL's credentials do; remove one")


def _with_secrets(
    fields: dict[str, Any], stored: SubscriberSettings | None, url: str | None, within: str
) -> dict[str, Any]:
    """Stored secrets must not follow a URL to another host, so such a request has to give or remove each of them."""
    if stored and url != stored.url and not is_same_host(stored.url, url):
        left_out = with_secrets_hidden(stored) | {"url": None}
        return restored(SubscriberSettings, left_out | fields, None, within, hint=_OTHER_HOST)
    auth = fields.get("auth")
    if auth and stored and stored.auth and not is_same_host(stored.auth.token_url, auth.token_url):
        # The token server is also shown the client certificate.
        tls = fields.get("tls", with_secrets_hidden(stored)["tls"])
        restored(SubscriberSettings, {"auth": auth, "tls": tls}, None, within, hint=_OTHER_HOST)
    return restored(SubscriberSettings, fields, stored, within)


def _changed_url(sent: str | None, stored: str | None, field: str) -> str | None:
    try:
        url: str | None = secret_fields(SubscriberSettings)["url"].restored(sent, stored)
    except ValueError as error:
        raise invalid_field(field, str(error)) from None
    if url and url != stored and _SECOND_URL.search(url):
        raise invalid_field(field, "holds more than one URL; give each by itself, or write a comma inside a URL as %2C")
    return url
