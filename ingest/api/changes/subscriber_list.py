"""Applies a request's list of subscribers to a pipeline, which means finding the subscriber that each entry names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import product
from typing import NamedTuple

from ingest.api.changes.subscriber import changed_subscriber
from ingest.errors import RequestError, invalid_field
from shared.model.pipeline import NewPipeline, short_form_subscribers
from shared.model.secrecy import HIDDEN
from shared.model.subscriber import NewSubscriber, SubscriberSettings
from shared.model.urls import display_url, shown_url
from shared.settings import Settings
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber

_SPELLINGS: tuple[tuple[Callable[[str], str], bool], ...] = (
    (str, False),
    (shown_url, False),
    (shown_url, True),
    (display_url, True),
)
"""How a stored URL is compared, and whether with URLs that have hidden parts."""


def _queue_of(settings: SubscriberSettings) -> Hashable:
    return settings.exchange or "", settings.routing_key or ""


def _conditions_of(settings: SubscriberSettings) -> Hashable:
    return settings.when, frozenset(settings.event_types)


_Key = Callable[[SubscriberSettings], Hashable]
_KEYS: tuple[_Key, ...] = (lambda each: (_queue_of(each), _conditions_of(each)), _queue_of, lambda _: None)
"""What must be equal beside the URL, from the best match to the worst."""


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
        if old and old.id != entry.given.id:
            _refuse_takeover(old.settings, new.settings, entry.field)
        subscribers[new.id], places[new.id] = new, entry.field
    names = {each.settings.name for id_, each in subscribers.items() if id_ not in places}
    for id_, field in places.items():
        if (name := subscribers[id_].settings.name) and name in names:
            raise name_taken(f"{field}.name")
        names.add(name)
    return dict(sorted(subscribers.items())), places


def _refuse_takeover(old: SubscriberSettings, new: SubscriberSettings, field: str) -> None:
    """A URL does not identify a subscriber that pulls or shares a broker, so a new name there may be a new consumer."""
    identity_of = _conditions_of if new.pull else _queue_of
    if old.name and new.name and old.name != new.name and identity_of(old) != identity_of(new):
        message = (
            f"would take over the secret and backlog of {old.name!r}, which gets other webhooks; "
            "to rename that one, change only its name or give its id, and to replace it, drop it first"
        )
        raise invalid_field(f"{field}.name", message)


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
    for key_of, (spelling, hidden) in product(_KEYS, _SPELLINGS):
        if not free or all(matches):
            break
        groups = _grouped(free.values(), spelling, key_of)
        for index, (_, url_field, given) in enumerate(entries):
            if matches[index] or (HIDDEN in (sent := given.url or "")) != hidden:
                continue
            if alike := groups.get((sent if hidden or not sent else spelling(sent), key_of(given))):
                if hidden and any(each.settings.url != alike[0].settings.url for each in alike):
                    raise invalid_field(url_field, "fits several subscribers; give its id, its name or its whole URL")
                matches[index] = free.pop(alike.pop(0).id)
    return matches


def _grouped(
    subscribers: Iterable[StoredSubscriber], spelling: Callable[[str], str], key_of: _Key
) -> dict[tuple[str, Hashable], list[StoredSubscriber]]:
    groups = defaultdict(list)
    for each in subscribers:
        # A temporary subscriber is matched only by its id or its name.
        if not (settings := each.settings).expires_after_idle_seconds:
            groups[spelling(settings.url) if settings.url else "", key_of(settings)].append(each)
    return groups
