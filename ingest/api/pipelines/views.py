"""Pipelines and subscribers as the API shows them. Their models hide the secrets."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeVar

from shared.concurrency.tasks import map_off_loop
from shared.ids import created_at
from shared.model.health import PipelineHealth, SubscriberHealth
from shared.model.pipeline import Pipeline
from shared.model.secrecy import Revealed
from shared.model.subscriber import Subscriber
from shared.model.urls import display_url, shown_url
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber
from shared.store.database import Executor
from shared.store.monitoring.health import get_pipeline_health, get_subscriber_health

S = TypeVar("S", bound=Subscriber)

_NO_ATTEMPTS = SubscriberHealth()


class Health(NamedTuple):
    """Of the pipelines and subscribers that are to be shown. A subscriber that has had no attempt is left out."""

    pipelines: Mapping[str, PipelineHealth]
    subscribers: Mapping[str, SubscriberHealth]


async def health_of(db: Executor, pipelines: Collection[StoredPipeline]) -> Health:
    return Health(
        await get_pipeline_health(db, [each.id for each in pipelines]),
        await get_subscriber_health(db, [id_ for each in pipelines for id_ in each.subscribers]),
    )


def subscriber_view(
    view: type[S], stored: StoredSubscriber, health: SubscriberHealth | None, *, is_new: bool = False, **more: Any
) -> S:
    settings, health = stored.settings, health or _NO_ATTEMPTS
    is_failing = stored.status == "active" and health.failing_since
    shown = view(
        **vars(settings) | {"url": settings.url and shown_url(settings.url)},
        id=stored.id,
        pipeline_id=stored.pipeline_id,
        display_url=display_url(settings.url),
        etag=stored.etag,
        settings_error=stored.error,
        secret=stored.secret,
        status="failing" if is_failing else stored.status,
        cause=health.last_error if is_failing else stored.cause,
        health=health,
        down_since=stored.down_since,
        created_at=created_at(stored.id),
        **more,
    )
    return shown.model_copy(update={"secret": Revealed(stored.secret)}) if is_new else shown


async def pipeline_view(
    stored: StoredPipeline,
    health: Health,
    base_url: str,
    new_subscribers: Collection[str] = (),
    *,
    unread_subscribers: int = 0,
) -> Pipeline:
    """`unread_subscribers` is their number, if `stored` was loaded without them."""
    settings = stored.settings
    only = settings.actions[0] if len(settings.actions) == 1 else None
    return Pipeline(
        **vars(settings),
        id=stored.id,
        etag=stored.etag,
        settings_error=stored.error,
        status="failing" if health.pipelines[stored.id].is_failing else "active",
        health=health.pipelines[stored.id],
        source_token=stored.token,
        source_url=f"{base_url}/webhooks/{stored.token}",
        action_type=only.type if only else None,
        action_config=only.config if only else None,
        subscriber_count=unread_subscribers or len(stored.subscribers),
        subscribers=None
        if unread_subscribers
        else await map_off_loop(
            lambda each: subscriber_view(
                Subscriber, each, health.subscribers.get(each.id), is_new=each.id in new_subscribers
            ),
            list(stored.subscribers.values()),
        ),
        created_at=created_at(stored.id),
        updated_at=stored.updated_at,
    )
