"""What a request makes of a pipeline or a subscriber. No I/O happens here."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from ingest.api.parsing import refusal_of
from ingest.errors import invalid_field
from shared.actions.catalogue import BUILT_IN, step_for
from shared.actions.plugin import installed_plugins
from shared.addresses import literal_address
from shared.addresses import refusal_of as address_refusal
from shared.ids import new_id
from shared.model.base import HIDDEN
from shared.model.pipeline import Action, NewPipeline, PipelineSettings
from shared.model.subscriber import NewSubscriber, SubscriberChange, SubscriberSettings, new_secret
from shared.model.urls import request_url, restored_url, shown_url
from shared.settings import Network
from shared.store.pipelines import StoredPipeline, StoredSubscriber

OLD_SECRET_LIFE = timedelta(hours=24)


def new_token() -> str:
    return secrets.token_hex(20)


def blank_pipeline() -> StoredPipeline:
    """Has a name that no request can give, so that any new pipeline differs from it."""
    return StoredPipeline(new_id(), new_token(), PipelineSettings.model_construct(name=""), {}, datetime.now(UTC))


def changed_pipeline(stored: StoredPipeline, change: NewPipeline, allowed: Sequence[Network]) -> StoredPipeline:
    fields = {name: getattr(change, name) for name in change.model_fields_set & PipelineSettings.model_fields.keys()}
    fields["actions"] = _changed_actions(stored.settings.actions, change)
    if change.source:
        try:
            fields["source"] = change.source.restored(stored.settings.source)
        except ValidationError as error:
            raise refusal_of(error, "source") from None
        except ValueError as error:
            raise invalid_field("source", str(error)) from None
    settings = stored.settings.model_copy(update=fields)
    return replace(stored, settings=settings, subscribers=_changed_set(stored, change, allowed))


def check_action(action: Action, type_field: str, config_field: str) -> None:
    if action.type not in BUILT_IN and action.type not in (plugins := installed_plugins()):
        raise invalid_field(type_field, f"must be one of {', '.join([*BUILT_IN, *sorted(plugins)])}")
    try:
        # Also shows that it can be read back inside a pipeline, since pydantic limits nesting.
        stored = PipelineSettings(name="-", actions=[action]).model_dump_json()
        step_for(PipelineSettings.model_validate_json(stored).actions[0])
    except ValidationError as error:
        raise refusal_of(error, config_field) from None


def check_actions(actions: Iterable[Action]) -> None:
    for index, action in enumerate(actions):
        check_action(action, f"actions[{index}].type", f"actions[{index}].config")


def _changed_actions(stored: list[Action], change: NewPipeline) -> list[Action]:
    given = change.model_fields_set
    if "actions" in given and (change.actions != stored or not change.action_type):
        short = [Action(type=change.action_type, config=change.action_config or {})] if change.action_type else None
        if short and short not in (stored, change.actions):
            raise invalid_field("actions", "disagrees with actionType and actionConfig; send one form only")
        check_actions(change.actions)
        return change.actions
    if change.action_type is None and "action_type" in given and not change.action_config:
        return []
    if change.action_type is None and change.action_config is None:
        return stored
    only = stored[0] if len(stored) == 1 else None
    if (type_ := only.type if only and change.action_type is None else change.action_type) is None:
        if not stored and not change.action_config:
            return []
        raise invalid_field("actionType", "is required with actionConfig")
    kept = only.config if only and only.type == type_ and change.action_config is None else {}
    action = Action(type=type_, config=change.action_config or kept)
    check_action(action, "actionType", "actionConfig")
    return [action]


def _changed_set(
    stored: StoredPipeline, change: NewPipeline, allowed: Sequence[Network]
) -> dict[str, StoredSubscriber]:
    given = change.model_fields_set
    if "subscriber_urls" in given and "subscribers" in given:
        raise invalid_field("subscribers", "cannot be combined with subscriberUrls")
    if "subscriber_urls" in given:
        places = {url: index for index, url in enumerate(change.subscriber_urls)}
        entries = [(f"subscriberUrls[{index}]", "", NewSubscriber(url=url)) for url, index in places.items()]
    elif "subscribers" in given:
        entries = [(f"subscribers[{index}]", ".url", entry) for index, entry in enumerate(change.subscribers)]
    else:
        return stored.subscribers

    named = {entry.id for _, _, entry in entries}
    unnamed: dict[str, list[StoredSubscriber]] = {}
    for each in stored.subscribers.values():
        if each.id not in named:
            unnamed.setdefault(shown_url(each.settings.url), []).append(each)
    subscribers: dict[str, StoredSubscriber] = {}
    for field, url_field, entry in entries:
        if entry.id in subscribers:
            raise invalid_field(f"{field}.id", "is repeated")
        # An unknown id is ignored, so that what was read from one pipeline or server can be sent to another.
        old = stored.subscribers.get(entry.id or "") or _take_match(unnamed.get(shown_url(entry.url), []), entry.url)
        new = changed_subscriber(old, stored.id, entry, allowed, field + url_field, f"{field}.")
        subscribers[new.id] = new
    return dict(sorted(subscribers.items()))


def _take_match(alike: list[StoredSubscriber], url: str) -> StoredSubscriber | None:
    """Of subscribers whose URLs differ at most in their passwords, the one with this very URL, or else the first."""
    if not alike:
        return None
    return alike.pop(next((index for index, each in enumerate(alike) if each.settings.url == url), 0))


def changed_subscriber(
    old: StoredSubscriber | None,
    pipeline_id: str,
    change: NewSubscriber | SubscriberChange,
    allowed: Sequence[Network],
    url_field: str = "url",
    within: str = "",
) -> StoredSubscriber:
    fields = {name: getattr(change, name) for name in change.model_fields_set - {"id", "secret"}}
    if change.order_key:
        fields.setdefault("ordered", True)
    if "url" in fields:
        try:
            fields["url"] = _checked_url(change.url, old.settings.url if old else None, allowed)
        except ValueError as error:
            raise invalid_field(url_field, str(error)) from None
    if "headers" in fields:
        fields["headers"] = _restored_headers(change.headers, old.settings.headers if old else {}, within)
    if not old:
        secret = new_secret() if change.secret == HIDDEN else change.secret
        return StoredSubscriber(new_id(), pipeline_id, SubscriberSettings.model_construct(**fields), secret)
    new = replace(old, settings=old.settings.model_copy(update=fields))
    return new if change.secret in (HIDDEN, old.secret) else with_secret(new, change.secret)


def with_secret(subscriber: StoredSubscriber, secret: str) -> StoredSubscriber:
    expires_at = datetime.now(UTC) + OLD_SECRET_LIFE
    return replace(subscriber, secret=secret, old_secret=subscriber.secret, old_secret_expires_at=expires_at)


def _checked_url(url: str, stored: str | None, allowed: Sequence[Network]) -> str:
    url = restored_url(url, stored)
    address = literal_address(request_url(url).raw_host or "")
    if address is not None and url != stored and (refusal := address_refusal(address, allowed)):
        raise ValueError(refusal)
    return url


def _restored_headers(headers: dict[str, str], stored: dict[str, str], within: str) -> dict[str, str]:
    kept = {name.lower(): value for name, value in stored.items()}
    for name, value in headers.items():
        if value == HIDDEN and name.lower() not in kept:
            raise invalid_field(f"{within}headers.{name}", f"is {HIDDEN}, but no value is stored for it")
    return {name: kept[name.lower()] if value == HIDDEN else value for name, value in headers.items()}
