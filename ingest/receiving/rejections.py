"""Records the latest requests that made no job. They are buffered, so a flood costs one write for each flush."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from operator import attrgetter

import structlog
from aiohttp import web
from prometheus_client import Counter

from ingest.errors import RequestError
from ingest.receiving.metadata import storable
from shared.enums import RejectionKind
from shared.model.pipeline import SOURCE_TOKEN, Rejection
from shared.runtime.pipeline_labels import BY_PIPELINE
from shared.store.configuration.pipelines import find_rejecting_pipelines
from shared.store.database import Database, DatabaseUnavailable
from shared.store.receiving.rejections import KEPT_REJECTIONS, note_rejections

log = structlog.get_logger()

_MOST_BY_TOKEN = 1000
_REPLACED = {"message": "It went to the source URL that this pipeline had before. Give its sender the new one."}
_REFUSED = Counter("fanpost_webhooks_refused", "Requests to source URLs that were refused.", ["code"])
# The codes of a 503 start at zero, because Prometheus sees no increase in a series' first value, and would not alert.
for _code in (
    "overloaded",
    "labels_failed",
    "settings_unreadable",
    "database_unavailable",
    "certificate_unavailable",
    "confirmation_unavailable",
):
    _REFUSED.labels(_code)
_REFUSED_BY_PIPELINE = BY_PIPELINE.add(
    "fanpost_pipeline_webhooks_refused", "Requests to a pipeline's source URL that were refused.", "code"
)


class Rejections:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._new: dict[tuple[str, RejectionKind], deque[Rejection]] = {}
        self._by_token: deque[tuple[str, Rejection]] = deque(maxlen=_MOST_BY_TOKEN)
        self._flushing = asyncio.Lock()

    def note(self, pipeline_id: str, request: web.Request, error: RequestError) -> None:
        _REFUSED.labels(error.code).inc()
        _REFUSED_BY_PIPELINE.counts[pipeline_id, error.code] += 1
        self._add(pipeline_id, _rejection(request.headers, request.remote, error))

    def note_answered(self, pipeline_id: str, request: web.Request, kind: RejectionKind, status: int) -> None:
        outcome = RequestError(status, kind, f"It was answered as a {kind}, and made no job.")
        self._add(pipeline_id, _rejection(request.headers, request.remote, outcome, kind))

    def _add(self, pipeline_id: str, rejection: Rejection) -> None:
        self._new.setdefault((pipeline_id, rejection.kind), deque(maxlen=KEPT_REJECTIONS)).append(rejection)

    def note_by_token(self, token: str, headers: Mapping[str, str], remote: str | None, error: RequestError) -> None:
        """Records a request that was refused before its source token was looked up, or for an unknown token."""
        _REFUSED.labels(error.code).inc()
        if SOURCE_TOKEN.fullmatch(token):
            self._by_token.append((token, _rejection(headers, remote, error)))

    async def flush(self) -> None:
        """What the database does not take is kept, so that users can see afterwards what an outage has cost."""
        async with self._flushing:
            await self._look_up_tokens()
            for pipeline_id, kind in list(self._new):
                rejections = self._new.pop((pipeline_id, kind))
                try:
                    await note_rejections(self._database, pipeline_id, kind, rejections)
                except DatabaseUnavailable:
                    rejections.extend(self._new.get((pipeline_id, kind), ()))
                    self._new[pipeline_id, kind] = rejections
                    raise
                if kind == "refusal":
                    code = rejections[-1].code
                    log.warning("webhooks refused", pipeline_id=pipeline_id, count=len(rejections), code=code)

    async def _look_up_tokens(self) -> None:
        if noted := list(self._by_token):
            self._by_token.clear()
            try:
                rows = await find_rejecting_pipelines(self._database, {token for token, _ in noted})
            except DatabaseUnavailable:
                self._by_token = deque([*noted, *self._by_token], maxlen=_MOST_BY_TOKEN)
                raise
            for pipeline in rows:
                own = [
                    each.model_copy(update=_REPLACED) if pipeline.is_replaced else each
                    for token, each in noted
                    if token == pipeline.token
                ]
                _REFUSED_BY_PIPELINE.counts.update((pipeline.id, each.code) for each in own)
                merged = sorted([*self._new.get((pipeline.id, "refusal"), ()), *own], key=attrgetter("rejected_at"))
                self._new[pipeline.id, "refusal"] = deque(merged, maxlen=KEPT_REJECTIONS)


def _rejection(
    headers: Mapping[str, str], remote: str | None, error: RequestError, kind: RejectionKind = "refusal"
) -> Rejection:
    return Rejection(
        kind=kind,
        rejected_at=datetime.now(UTC),
        status=error.status,
        code=error.code,
        message=error.message,
        content_type=storable(headers.get("content-type", "")[:200]) or None,
        user_agent=storable(headers.get("user-agent", "")[:200]) or None,
        remote_address=remote,
    )
