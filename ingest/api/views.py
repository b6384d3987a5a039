"""Pipelines and subscribers as the API shows them: without their secrets."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from shared.ids import created_at
from shared.model.base import HIDDEN
from shared.model.pipeline import Pipeline
from shared.model.subscriber import Subscriber
from shared.model.urls import shown_url
from shared.store.pipelines import StoredPipeline, StoredSubscriber


def subscriber_fields(stored: StoredSubscriber, *, is_new: bool = False) -> dict[str, Any]:
    settings = stored.settings
    down = "down" if stored.down_since else "active"
    return vars(settings) | {
        "id": stored.id,
        "pipeline_id": stored.pipeline_id,
        "url": shown_url(settings.url),
        "headers": dict.fromkeys(settings.headers, HIDDEN),
        "secret": stored.secret if is_new else HIDDEN,
        "status": "disabled" if settings.disabled else "paused" if settings.paused else down,
        "cause": stored.cause,
        "down_since": stored.down_since,
        "created_at": created_at(stored.id),
    }


def pipeline_view(stored: StoredPipeline, base_url: str, new_subscribers: Collection[str] = ()) -> Pipeline:
    settings = stored.settings
    only = settings.actions[0] if len(settings.actions) == 1 else None
    return Pipeline(
        **vars(settings) | {"source": settings.source and settings.source.hidden()},
        id=stored.id,
        source_token=stored.token,
        source_url=f"{base_url}/webhooks/{stored.token}",
        action_type=only.type if only else None,
        action_config=only.config if only else None,
        subscribers=[
            Subscriber(**subscriber_fields(each, is_new=id_ in new_subscribers))
            for id_, each in stored.subscribers.items()
        ],
        created_at=created_at(stored.id),
        updated_at=stored.updated_at,
    )
