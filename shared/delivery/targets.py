"""A subscriber's settings, prepared for sending."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field, replace
from math import inf

from pydantic import ValidationError
from yarl import URL

from shared.actions.action_history import ActionHistory, read_history
from shared.actions.plan import Plan
from shared.model.echoes import EchoBlanker
from shared.model.secrecy import secret_texts
from shared.model.subscriber import RetrySchedule, SubscriberSettings
from shared.model.urls import basic_authorization, display_url, is_broker_url, request_url
from shared.signatures import signing_key
from shared.store.configuration.pipelines import StoredPipeline, get_pipelines
from shared.store.configuration.stored_settings import why_unreadable
from shared.store.configuration.subscribers import NO_HISTORY, StoredSubscriber, get_subscribers
from shared.store.database import Executor

_NO_ACTIONS = Plan.of([], {})


@dataclass(frozen=True, slots=True)
class Target:
    id: str
    version: int
    pipeline_id: str
    settings: SubscriberSettings
    error: str | None
    """Why nothing can be sent: the subscriber's or its pipeline's stored settings cannot be read."""
    url: URL = field(repr=False)
    """Without credentials. It is empty for a subscriber that pulls."""
    display_url: str
    url_version: int
    retry_schedule: RetrySchedule
    history: ActionHistory
    plan: Plan
    """The subscriber's own actions."""
    own_history: ActionHistory | None
    """Of those, if it has ever had any."""
    echoes: EchoBlanker
    headers: dict[str, str] = field(repr=False)
    keys: tuple[tuple[bytes, float], ...] = field(repr=False)
    """Signing keys, each with the Unix time at which it expires."""

    @classmethod
    def of(cls, subscriber: StoredSubscriber, pipeline: StoredPipeline) -> Target:
        settings = subscriber.settings
        url = settings.url or ""
        authorization = None if is_broker_url(url) else basic_authorization(url)
        headers = {"authorization": authorization} if authorization else {}
        secrets = {subscriber.secret: inf} | {old.secret: old.expires_at.timestamp() for old in subscriber.old_secrets}
        error, plan, own_history = subscriber.error or pipeline.error, _NO_ACTIONS, None
        if subscriber.action_history != NO_HISTORY:
            try:
                plan = replace(Plan.of(settings.actions, {}), has_secrets=True)
                _, own_history = plan.chain, read_history(subscriber.action_history)
            except ValidationError as problem:
                error = why_unreadable(problem, "subscriber")
        return cls(
            id=subscriber.id,
            version=subscriber.version,
            pipeline_id=pipeline.id,
            settings=settings,
            error=error,
            url=request_url(url) if url else URL(),
            display_url=display_url(settings.url),
            url_version=subscriber.url_version,
            retry_schedule=RetrySchedule.of(pipeline.settings.retry, settings.retry),
            history=pipeline.history,
            plan=plan,
            own_history=own_history,
            echoes=EchoBlanker([*secret_texts(settings), *(secret.removeprefix("whsec_") for secret in secrets)]),
            headers=headers | {name.lower(): value for name, value in settings.headers.items()},
            keys=tuple((signing_key(secret), expires_at) for secret, expires_at in secrets.items()),
        )

    @property
    def actions_versions(self) -> tuple[int, int]:
        """When the pipeline's actions and the subscriber's own last changed."""
        return self.history.latest_version, self.own_history.latest_version if self.own_history else 0

    def keys_at(self, unix_time: float) -> list[bytes]:
        return [key for key, expires_at in self.keys if unix_time < expires_at]


async def load_targets(db: Executor, ids: list[str]) -> dict[str, tuple[int, Target]]:
    """Returns each subscriber's version and target. A deleted subscriber is left out, since its secrets are gone."""
    subscribers = await get_subscribers(db, ids)
    pipelines = await get_pipelines(db, {each.pipeline_id for each in subscribers.values()}, subscribers=False)

    def prepare() -> dict[str, tuple[int, Target]]:
        return {id_: (each.version, Target.of(each, pipelines[each.pipeline_id])) for id_, each in subscribers.items()}

    # Reading a subscriber's actions compiles its templates, which may take a tenth of a second.
    has_actions = any(each.action_history != NO_HISTORY for each in subscribers.values())
    return await asyncio.to_thread(prepare) if has_actions else prepare()
