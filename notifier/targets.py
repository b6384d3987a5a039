"""A subscriber's settings, in the form that sending needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from math import inf

from aiohttp import ClientTimeout
from yarl import URL

from shared.model.pipeline import PipelineSettings
from shared.model.subscriber import Retry, Schedule, signing_key
from shared.model.urls import basic_authorization, request_url, shown_url
from shared.store.database import Database
from shared.store.pipelines import StoredSubscriber


@dataclass(frozen=True, slots=True)
class Target:
    id: str
    pipeline_id: str
    url: URL
    shown_url: str
    timeout: ClientTimeout
    schedule: Schedule
    max_concurrency: int | None
    headers: dict[str, str] = field(repr=False)
    key: bytes = field(repr=False)
    old_key: bytes | None = field(repr=False)
    old_key_expires_at: float

    @classmethod
    def of(cls, subscriber: StoredSubscriber, pipeline_retry: Retry | None) -> Target:
        settings = subscriber.settings
        authorization = basic_authorization(settings.url)
        headers = {"authorization": authorization} if authorization else {}
        return cls(
            subscriber.id,
            subscriber.pipeline_id,
            request_url(settings.url),
            shown_url(settings.url),
            ClientTimeout(settings.timeout_seconds, ceil_threshold=inf),
            Schedule.of(pipeline_retry, settings.retry),
            settings.max_concurrency,
            headers | {name.lower(): value for name, value in settings.headers.items()},
            signing_key(subscriber.secret),
            signing_key(subscriber.old_secret) if subscriber.old_secret else None,
            subscriber.old_secret_expires_at.timestamp() if subscriber.old_secret_expires_at else 0,
        )

    def keys_at(self, unix_time: float) -> tuple[bytes, ...]:
        return (self.key, self.old_key) if self.old_key and unix_time < self.old_key_expires_at else (self.key,)


@lru_cache(16)
def _retry_of(pipeline_json: str) -> Retry | None:
    return PipelineSettings.model_validate_json(pipeline_json).retry


async def load_targets(database: Database, ids: list[str]) -> dict[str, tuple[int, Target]]:
    rows = await database.fetch_patiently("get_subscribers", ids, ())
    return {
        row["id"]: (row["version"], Target.of(StoredSubscriber.of(row), _retry_of(row["pipeline"]))) for row in rows
    }
