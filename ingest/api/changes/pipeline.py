"""Applies a request to a stored pipeline, without I/O."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import ValidationError

from ingest.api.changes.hidden_values import restored
from ingest.api.changes.subscriber_list import changed_set, entries_of
from ingest.api.checks.actions import check_action, check_actions
from ingest.api.checks.ineffective import refuse_ineffective
from ingest.api.requests import invalid_request
from ingest.errors import invalid_field
from shared.ids import new_id
from shared.model.action import Action
from shared.model.pipeline import NewPipeline, PipelineSettings
from shared.model.secrecy import HIDDEN, Revealed
from shared.model.source import Source
from shared.model.subscriber import NewSubscriber
from shared.providers import PRESETS
from shared.settings import Settings
from shared.store.configuration.pipelines import StoredPipeline


def new_token() -> str:
    return secrets.token_hex(20)


def blank_pipeline() -> StoredPipeline:
    """Returns a pipeline with an empty name, which no request can give, so that any new pipeline differs from it."""
    return StoredPipeline(new_id(), new_token(), PipelineSettings.model_construct(name=""), {}, datetime.now(UTC))


def deleted_pipeline(stored: StoredPipeline) -> StoredPipeline:
    return replace(stored, token=new_token(), settings=stored.settings.without_secrets(), subscribers={}, deleted=True)


def changed_pipeline(
    stored: StoredPipeline,
    change: NewPipeline,
    server: Settings,
    entry_of: Callable[[NewSubscriber], NewSubscriber] = lambda given: given,
) -> tuple[StoredPipeline, dict[str, str]]:
    """Returns the pipeline, and by each subscriber's id its field in the request."""
    fields = {name: getattr(change, name) for name in change.model_fields_set & PipelineSettings.model_fields.keys()}
    fields["actions"] = changed_actions(stored.settings.actions, change)
    if change.source:
        fields["source"] = changed_source(stored.settings.source, change.source)
    token = change.source_token if change.source_token and change.source_token != HIDDEN else stored.token
    subscribers, places = stored.subscribers, dict[str, str]()
    if (entries := entries_of(change)) is not None:
        subscribers, places = changed_set(
            stored, [each._replace(given=entry_of(each.given)) for each in entries], server
        )
    new = replace(stored, token=token, settings=stored.settings.model_copy(update=fields), subscribers=subscribers)
    if new != stored:
        within = {id_: f"{field}." for id_, field in places.items()}
        refuse_ineffective(stored, new, within, short_form="actions" not in change.model_fields_set)
    return new, places


def changed_source(stored: Source | None, sent: Source) -> Source:
    try:
        source = Source.model_validate(restored(Source, dict(sent), stored, "source."))
    except ValidationError as error:
        raise invalid_request(error, "source") from None
    if "verify_token" not in PRESETS[source.provider].optional_settings or source.verify_token:
        return source
    return source.model_copy(update={"verify_token": (stored and stored.verify_token) or Revealed(new_token())})


def changed_actions(stored: list[Action], change: NewPipeline) -> list[Action]:
    given = change.model_fields_set
    if "actions" in given and (change.actions != stored or not change.action_type):
        if (short := change.short_form_action()) and [short] not in (stored, change.actions):
            raise invalid_field("actions", "disagrees with actionType and actionConfig; send one form only")
        if change.actions != stored:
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
    if action != only:
        check_action(action, "actionType", "actionConfig")
    return [action]
