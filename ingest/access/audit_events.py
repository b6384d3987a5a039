"""Describes what a call did, for the audit log. A description holds no secret, and of a URL only its host."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from shared.enums import AuditAction
from shared.model.base import Model
from shared.model.secrecy import HIDDEN, REVEAL
from shared.model.urls import host_of
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber
from shared.store.security.audit import AuditEvent

Changes = dict[str, dict[str, Any]]

SECRET_CHANGE = {"from": HIDDEN, "to": HIDDEN}
_LONGEST_VALUE_CHARS = 10_000


def changes_between(old: Model | None, new: Model | None) -> Changes:
    """Returns `{from, to}` by each setting's path. Of what is new or gone, the defaults are left out."""
    is_edit = bool(old and new)
    before, after = (_values(each, with_defaults=is_edit) for each in (old, new))
    return {
        path: {"from": before.get(path, (None, None))[0], "to": after.get(path, (None, None))[0]}
        for path in before | after
        if before.get(path, (None, "null"))[1] != after.get(path, (None, "null"))[1]
    }


def _values(model: BaseModel | None, *, with_defaults: bool) -> dict[str, tuple[Any, str]]:
    """Returns each value as it may be shown, and as JSON with its secrets, which tells whether it has changed."""
    if not model:
        return {}
    shown, whole = (
        model.model_dump(mode="json", exclude_defaults=not with_defaults, context=context) for context in (None, REVEAL)
    )
    if shown.get("url"):
        shown["url"] = host_of(whole["url"])
    if shown.get("auth"):
        shown["auth"]["tokenUrl"] = host_of(whole["auth"]["tokenUrl"])
    return dict(_flattened("", shown, whole))


def _flattened(prefix: str, shown: dict[str, Any], whole: dict[str, Any]) -> Iterator[tuple[str, tuple[Any, str]]]:
    for name, value in shown.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}{name}.", value, whole[name])
        else:
            text = json.dumps(whole[name])
            is_long = len(text) > _LONGEST_VALUE_CHARS and len(shown_text := json.dumps(value)) > _LONGEST_VALUE_CHARS
            yield prefix + name, (f"{shown_text[:_LONGEST_VALUE_CHARS]}…" if is_long else value, text)


def pipeline_event(action: AuditAction, pipeline: StoredPipeline, changes: Changes | None = None) -> AuditEvent:
    return AuditEvent(action, pipeline.id, pipeline.settings.name, pipeline.id, json.dumps(changes or {}))


def subscriber_event(action: AuditAction, subscriber: StoredSubscriber, changes: Changes | None = None) -> AuditEvent:
    return AuditEvent(action, subscriber.id, subscriber.label, subscriber.pipeline_id, json.dumps(changes or {}))


def subscriber_edit(old: StoredSubscriber | None, new: StoredSubscriber | None) -> AuditEvent:
    changes = changes_between(old.settings if old else None, new.settings if new else None)
    if old and new:
        return subscriber_event(
            "subscriber.update", new, changes | ({"secret": SECRET_CHANGE} if old.secret != new.secret else {})
        )
    if new:
        return subscriber_event("subscriber.create", new, changes)
    assert old
    return subscriber_event("subscriber.delete", old, changes)


def pipeline_deletion(old: StoredPipeline) -> AuditEvent:
    changes = changes_between(old.settings, None) | {"subscriberCount": {"from": len(old.subscribers), "to": None}}
    return pipeline_event("pipeline.delete", old, changes)


def pipeline_edits(old: StoredPipeline, new: StoredPipeline) -> list[AuditEvent]:
    """Returns an event for each subscriber that differs, and then the pipeline's own."""
    pairs = [(old.subscribers.get(id_), new.subscribers.get(id_)) for id_ in old.subscribers | new.subscribers]
    events = [subscriber_edit(before, after) for before, after in pairs if before != after]
    is_new = not old.version
    changes = changes_between(None if is_new else old.settings, new.settings)
    if old.token != new.token and not is_new:
        changes["sourceToken"] = SECRET_CHANGE
    if len(old.subscribers) != len(new.subscribers):
        changes["subscriberCount"] = {"from": None if is_new else len(old.subscribers), "to": len(new.subscribers)}
    own = pipeline_event("pipeline.create" if is_new else "pipeline.update", new, changes)
    return [*events, own._replace(details=json.dumps({"subscribersChanged": len(events)}) if events else "{}")]
