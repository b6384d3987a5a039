"""Reads pipelines and subscribers as they are stored, secrets included."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated

from pydantic import TypeAdapter

from shared.actions.late_masks import MaskHistory, mask_history
from shared.actions.plan import Plan
from shared.model.base import Model
from shared.model.pipeline import PipelineSettings
from shared.model.secrecy import Secrecy
from shared.model.subscriber import SubscriberSettings
from shared.store.database import Row, Session


class OldSecret(Model):
    secret: Annotated[str, Secrecy()]
    expires_at: datetime


OLD_SECRETS = TypeAdapter(tuple[OldSecret, ...])


@dataclass(frozen=True, slots=True)
class StoredSubscriber:
    id: str
    pipeline_id: str
    settings: SubscriberSettings
    secret: str = field(repr=False)
    old_secrets: tuple[OldSecret, ...] = ()
    """Newest first."""
    settings_version: int = 0
    url_version: int = 0
    down_since: datetime | None = None
    cause: str | None = None

    @classmethod
    def of(cls, row: Row) -> StoredSubscriber:
        settings = SubscriberSettings.model_validate_json(row["settings"])
        if settings.disabled != row["disabled"]:
            settings = settings.model_copy(update={"disabled": row["disabled"]})
        old_secrets = () if row["old_secrets"] == "[]" else OLD_SECRETS.validate_json(row["old_secrets"])
        state = {name: row[name] for name in ("settings_version", "url_version", "down_since", "cause")}
        return cls(row["id"], row["pipeline_id"], settings, row["secret"], old_secrets, **state)

    @property
    def etag(self) -> str:
        return f'"{self.settings_version}"'


@dataclass(frozen=True, slots=True)
class StoredPipeline:
    id: str
    token: str = field(repr=False)
    settings: PipelineSettings
    subscribers: dict[str, StoredSubscriber]
    updated_at: datetime
    version: int = 0
    deleted: bool = False
    mask_periods: str = "[]"
    """JSON."""

    @property
    def etag(self) -> str:
        return f'"{self.version}"'

    @property
    def masks(self) -> MaskHistory:
        return mask_history(self.mask_periods)

    def plan(self) -> Plan:
        plan = Plan.of(self.settings.actions, {id_: each.settings for id_, each in self.subscribers.items()})
        return replace(plan, is_deleted=self.deleted)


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
            row["mask_periods"],
        )
        for row in await session.fetch("get_pipelines", list(ids))
    }
    for row in await session.fetch("get_subscribers", (), list(pipelines)) if subscribers else ():
        pipelines[row["pipeline_id"]].subscribers[row["id"]] = StoredSubscriber.of(row)
    return pipelines
