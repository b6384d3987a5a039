"""Pipelines and subscribers as the API shows them. Their models hide the secrets."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, TypeVar

from shared.concurrency.tasks import map_off_loop
from shared.ids import created_at
from shared.model.pipeline import Pipeline
from shared.model.secrecy import Revealed
from shared.model.subscriber import Subscriber
from shared.model.urls import display_url, shown_url
from shared.store.pipelines import StoredPipeline
from shared.store.subscribers import StoredSubscriber

S = TypeVar("S", bound=Subscriber)


def subscriber_view(view: type[S], stored: StoredSubscriber, *, is_new: bool = False, **more: Any) -> S:
    settings = stored.settings
    shown = view(
        **vars(settings) | {"url": shown_url(settings.url)},
        id=stored.id,
        pipeline_id=stored.pipeline_id,
        display_url=display_url(settings.url),
        etag=stored.etag,
        settings_error=stored.error,
        secret=stored.secret,
        status=stored.status,
        cause=stored.cause,
        down_since=stored.down_since,
        created_at=created_at(stored.id),
        **more,
    )
    return shown.model_copy(update={"secret": Revealed(stored.secret)}) if is_new else shown


async def pipeline_view(
    stored: StoredPipeline, base_url: str, new_subscribers: Collection[str] = (), *, unread_subscribers: int = 0
) -> Pipeline:
    """`unread_subscribers` is their number, if `stored` was loaded without them."""
    settings = stored.settings
    only = settings.actions[0] if len(settings.actions) == 1 else None
    return Pipeline(
        **vars(settings),
        id=stored.id,
        etag=stored.etag,
        settings_error=stored.error,
        source_token=stored.token,
        source_url=f"{base_url}/webhooks/{stored.token}",
        action_type=only.type if only else None,
        action_config=only.config if only else None,
        subscriber_count=unread_subscribers or len(stored.subscribers),
        subscribers=None
        if unread_subscribers
        else await map_off_loop(
            lambda each: subscriber_view(Subscriber, each, is_new=each.id in new_subscribers),
            list(stored.subscribers.values()),
        ),
        created_at=created_at(stored.id),
        updated_at=stored.updated_at,
    )
