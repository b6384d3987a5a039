"""Reads pipelines and subscribers as they are stored, secrets included."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from shared.actions.plan import Plan
from shared.model.pipeline import PipelineSettings
from shared.model.subscriber import SubscriberSettings
from shared.store.database import Row, Session


@dataclass(frozen=True, slots=True)
class StoredSubscriber:
    id: str
    pipeline_id: str
    settings: SubscriberSettings = field(repr=False)
    secret: str = field(repr=False)
    old_secret: str | None = field(default=None, repr=False)
    old_secret_expires_at: datetime | None = None
    version: int = 0
    down_since: datetime | None = None
    cause: str | None = None

    @classmethod
    def of(cls, row: Row) -> StoredSubscriber:
        settings = SubscriberSettings.model_validate_json(row["settings"])
        if settings.disabled != row["disabled"]:
            settings = settings.model_copy(update={"disabled": row["disabled"]})
        names = ("secret", "old_secret", "old_secret_expires_at", "version", "down_since", "cause")
        return cls(row["id"], row["pipeline_id"], settings, **{name: row[name] for name in names})


@dataclass(frozen=True, slots=True)
class StoredPipeline:
    id: str
    token: str = field(repr=False)
    settings: PipelineSettings = field(repr=False)
    subscribers: dict[str, StoredSubscriber]
    updated_at: datetime
    version: int = 0
    deleted: bool = False

    def plan(self) -> Plan:
        return Plan.of(self.settings.actions, {id_: each.settings for id_, each in self.subscribers.items()})


async def get_pipelines(
    session: Session, ids: Collection[str], *, subscribers: bool = True
) -> dict[str, StoredPipeline]:
    """Newest first. Subscribers are read last, so they are never older than the version says."""
    pipelines = {
        row["id"]: StoredPipeline(
            row["id"],
            row["token"],
            PipelineSettings.model_validate_json(row["settings"]),
            {},
            row["updated_at"],
            row["version"],
            row["deleted"],
        )
        for row in await session.fetch("get_pipelines", list(ids))
    }
    for row in await session.fetch("get_subscribers", (), list(pipelines)) if subscribers else ():
        pipelines[row["pipeline_id"]].subscribers[row["id"]] = StoredSubscriber.of(row)
    return pipelines
