"""A subscriber's settings, in the form that sending needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf

from aiohttp import ClientTimeout
from yarl import URL

from shared.actions.late_masks import MaskHistory
from shared.model.echoes import EchoBlanker
from shared.model.secrecy import secret_texts
from shared.model.subscriber import Schedule, signing_key
from shared.model.urls import basic_authorization, display_url, request_url
from shared.store.database import Database, despite_outages
from shared.store.pipelines import StoredPipeline, StoredSubscriber, get_pipelines


@dataclass(frozen=True, slots=True)
class Target:
    id: str
    url: URL = field(repr=False)
    display_url: str
    url_version: int
    timeout: ClientTimeout
    schedule: Schedule
    max_concurrency: int | None
    masks: MaskHistory
    echoes: EchoBlanker
    headers: dict[str, str] = field(repr=False)
    keys: tuple[tuple[bytes, float], ...] = field(repr=False)
    """Signing keys, each with the Unix time at which it expires."""

    @classmethod
    def of(cls, subscriber: StoredSubscriber, pipeline: StoredPipeline) -> Target:
        settings = subscriber.settings
        authorization = basic_authorization(settings.url)
        headers = {"authorization": authorization} if authorization else {}
        secrets = {subscriber.secret: inf} | {old.secret: old.expires_at.timestamp() for old in subscriber.old_secrets}
        return cls(
            id=subscriber.id,
            url=request_url(settings.url),
            display_url=display_url(settings.url),
            url_version=subscriber.url_version,
            timeout=ClientTimeout(settings.timeout_seconds, ceil_threshold=inf),
            schedule=Schedule.of(pipeline.settings.retry, settings.retry),
            max_concurrency=settings.max_concurrency,
            masks=pipeline.masks,
            echoes=EchoBlanker([*secret_texts(settings), *(secret.removeprefix("whsec_") for secret in secrets)]),
            headers=headers | {name.lower(): value for name, value in settings.headers.items()},
            keys=tuple((signing_key(secret), expires_at) for secret, expires_at in secrets.items()),
        )

    def keys_at(self, unix_time: float) -> list[bytes]:
        return [key for key, expires_at in self.keys if unix_time < expires_at]


async def load_targets(database: Database, ids: list[str]) -> dict[str, tuple[int, Target]]:
    """Leaves out subscribers that have been deleted, whose secrets are gone."""

    async def load() -> dict[str, tuple[int, Target]]:
        async with database.session() as session:
            rows = [row for row in await session.fetch("get_subscribers", ids, ()) if not row["deleted"]]
            pipelines = await get_pipelines(session, {row["pipeline_id"] for row in rows}, subscribers=False)
        return {
            row["id"]: (row["version"], Target.of(StoredSubscriber.of(row), pipelines[row["pipeline_id"]]))
            for row in rows
        }

    return await despite_outages(load)
