"""How a pipeline changes, as the answer of `POST /pipelines/apply` tells it. The models hide the secrets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from shared.model.apply import AppliedPipeline, AppliedSubscriber, ComparedSubscriber
from shared.model.base import Model
from shared.model.secrecy import secret_fields
from shared.model.urls import SecretUrl, display_url, shown_url
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber


def applied_pipeline(old: StoredPipeline, new: StoredPipeline, places: Mapping[str, str]) -> AppliedPipeline:
    """`places` has each subscriber's field in the request, by its id."""
    is_edit = bool(old.version) and not new.deleted
    secrets = [*_changed_secrets(old.settings, new.settings), *["sourceToken"] * (old.token != new.token)]
    return AppliedPipeline(
        id=new.id,
        name=new.settings.name,
        action="update" if is_edit else "delete" if new.deleted else "create",
        before=old.settings if old.version else None,
        after=None if new.deleted else new.settings,
        changed_secrets=secrets if is_edit else [],
        subscribers=[
            _applied_subscriber(id_, places.get(id_), before, after)
            for id_ in new.subscribers | old.subscribers
            if (before := old.subscribers.get(id_)) != (after := new.subscribers.get(id_))
        ],
    )


def _applied_subscriber(
    id_: str, field: str | None, old: StoredSubscriber | None, new: StoredSubscriber | None
) -> AppliedSubscriber:
    secrets = []
    if old and new:
        secrets = [*_changed_secrets(old.settings, new.settings), *["secret"] * (old.secret != new.secret)]
    return AppliedSubscriber(id=id_, field=field, before=_compared(old), after=_compared(new), changed_secrets=secrets)


def _compared(subscriber: StoredSubscriber | None) -> ComparedSubscriber | None:
    if not subscriber:
        return None
    url = subscriber.settings.url
    shown: dict[str, Any] = vars(subscriber.settings) | {"url": url and shown_url(url), "display_url": display_url(url)}
    return ComparedSubscriber.model_construct(**shown)


def _changed_secrets(old: Model, new: Model, within: str = "") -> Iterator[str]:
    """Yields the fields that have a secret before and after, but not the same."""
    markers = secret_fields(type(new))
    for name, after in new:
        if not (after and (before := getattr(old, name))) or before == after:
            continue
        field, marker = within + to_camel(name), markers.get(name)
        if isinstance(after, Model):
            yield from _changed_secrets(before, after, f"{field}.")
        elif marker and isinstance(after, dict):
            yield from (f"{field}.{key}" for key, value in after.items() if before.get(key, value) != value)
        elif marker and not (isinstance(marker, SecretUrl) and marker.hidden(before) != marker.hidden(after)):
            yield field
