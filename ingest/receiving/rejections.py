"""Keeps each pipeline's latest refusals. They gather in memory, so a flood costs the database one write a round."""

from __future__ import annotations

import asyncio
from collections import deque
from datetime import UTC, datetime

import structlog
from aiohttp import web
from prometheus_client import Counter

from ingest.errors import Refusal
from ingest.receiving.metadata import storable
from shared.model.pipeline import Rejection
from shared.store.database import Database

log = structlog.get_logger()

KEPT = 100
_REFUSED = Counter("fanpost_webhooks_refused", "Requests to source URLs that were refused.", ["code"])


class Rejections:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._new: dict[str, deque[Rejection]] = {}
        self._flushing = asyncio.Lock()

    def note(self, pipeline_id: str | None, request: web.Request, refusal: Refusal) -> None:
        _REFUSED.labels(refusal.code).inc()
        if pipeline_id:
            rejection = Rejection(
                rejected_at=datetime.now(UTC),
                status=refusal.status,
                code=refusal.code,
                message=refusal.message,
                content_type=storable(request.headers.get("content-type", "")[:200]) or None,
                user_agent=storable(request.headers.get("user-agent", "")[:200]) or None,
                remote_address=request.remote,
            )
            self._new.setdefault(pipeline_id, deque(maxlen=KEPT)).append(rejection)

    async def flush(self) -> None:
        async with self._flushing:
            for pipeline_id in list(self._new):
                rejections = self._new.pop(pipeline_id)
                log.warning(
                    "webhooks refused", pipeline_id=pipeline_id, count=len(rejections), code=rejections[-1].code
                )
                await self._database.fetch("note_rejections", pipeline_id, [r.model_dump_json() for r in rejections])
