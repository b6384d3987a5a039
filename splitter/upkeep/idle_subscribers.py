"""Deletes the subscribers whose `expiresAfterIdleSeconds` has passed, as when a developer's laptop is asleep."""

from __future__ import annotations

import json
import time
from dataclasses import replace
from math import inf

import structlog

from shared.ids import created_ms
from shared.runtime.replica import Replica
from shared.store.configuration import pipelines
from shared.store.configuration.pipeline_edits import save_pipeline
from shared.store.configuration.subscribers import get_subscribers
from shared.store.delivering.leases import IdleSubscriber, list_idle_subscribers
from shared.store.monitoring.replicas import list_replicas
from shared.store.security.audit import Actor, AuditEvent, write_audit_entries

log = structlog.get_logger()

_FANPOST = Actor(None, "Fanpost", None)
_DETAILS = json.dumps({"reason": "expiresAfterIdleSeconds has passed"})


class IdleSubscribers:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._database = replica, replica.admin_pool
        self._first_seen_at: dict[IdleSubscriber, float] = {}

    async def run_once(self) -> None:
        idle, now = await list_idle_subscribers(self._database, inf), time.monotonic()
        self._first_seen_at = {each: self._first_seen_at.get(each, now) for each in idle}
        confirmed_at = now - self._replica.timing.idle_confirmation_s
        if expired := {each for each, seen_at in self._first_seen_at.items() if seen_at <= confirmed_at}:
            up_s = await self._up_s()
            expired &= set(await list_idle_subscribers(self._database, up_s))
            for pipeline_id in {each.pipeline_id for each in expired}:
                await self._delete_idle(pipeline_id, expired, up_s)

    async def _up_s(self) -> float:
        """Returns for how long the database and an ingest replica have both been up."""
        replicas = await list_replicas(self._database, 2 * self._replica.timing.heartbeat_interval_s)
        ingest_s = max(
            (time.time() - created_ms(each.id) / 1000 for each in replicas if each.role == "ingest"), default=0
        )
        return min(ingest_s, time.monotonic() - (self._replica.connected_since or inf))

    async def _delete_idle(self, pipeline_id: str, expired: set[IdleSubscriber], up_s: float) -> None:
        async with self._database.transaction() as session:
            await pipelines.lock_pipeline(session, pipeline_id)
            still_expired = expired.intersection(await list_idle_subscribers(session, up_s))
            ids = [each.id for each in still_expired if each.pipeline_id == pipeline_id]
            if not (idle := await get_subscribers(session, ids)):
                return
            pipeline = (await pipelines.get_pipelines(session, [pipeline_id], subscribers=False))[pipeline_id]
            await save_pipeline(session, replace(pipeline, subscribers=idle), pipeline)
            events = [
                AuditEvent("subscriber.delete", id_, each.label, pipeline_id, details=_DETAILS)
                for id_, each in idle.items()
            ]
            await write_audit_entries(session, _FANPOST, events)
        log.info("idle subscribers deleted", pipeline_id=pipeline_id, subscriber_ids=ids)
