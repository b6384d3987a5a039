"""/overview"""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from math import ceil

from ingest.api.operation import Call, Operations
from shared.enums import SubscriberStatus
from shared.ids import created_at
from shared.model.overview import LiveReplica, Overview, Traffic, Trouble, TroubledSubscriber, Window
from shared.runtime.traffic import ACCEPTED, DELIVERED, FAILED, latency_quantile_ms
from shared.store.replicas import list_replicas, sum_traffic
from shared.store.subscribers import TroubledRow, list_troubled_subscribers

operations = Operations()

_MOST_POINTS = 96
_MOST_NAMED = 20


@operations.add("GET", "/overview", Overview, query=Window)
async def read_overview(call: Call, window: Window) -> Overview:
    """Read recent traffic, the backlog, the live replicas and the subscribers in trouble."""
    step = timedelta(minutes=ceil(window.minutes / _MOST_POINTS))
    points = ceil(timedelta(minutes=window.minutes) / step)
    start = datetime.now(UTC).replace(second=0, microsecond=0) + timedelta(minutes=1) - points * step
    counts: defaultdict[datetime, Counter[str]] = defaultdict(Counter)
    async with call.services.database.session() as session:
        for row in await sum_traffic(session, start, step.seconds):
            counts[row.at][row.measure] = row.total
        replicas = await list_replicas(session, call.services.replica.timing.replica_timeout_s)
        troubled = await list_troubled_subscribers(session)
    return Overview(
        step_seconds=step.seconds,
        traffic=[_traffic(at, counts[at]) for at in (start + index * step for index in range(points))],
        total=_traffic(start, sum(counts.values(), Counter())),
        backlog=await call.services.backlog.get(),
        replicas=[
            LiveReplica(role=row.role, host=row.host, pid=row.pid, started_at=created_at(row.id)) for row in replicas
        ],
        trouble=_by_cause(troubled),
    )


def _traffic(at: datetime, counts: Counter[str]) -> Traffic:
    return Traffic(
        at=at,
        accepted=counts[ACCEPTED],
        delivered=counts[DELIVERED],
        failed=counts[FAILED],
        latency_p50_ms=latency_quantile_ms(counts, 0.5),
        latency_p95_ms=latency_quantile_ms(counts, 0.95),
    )


def _by_cause(rows: list[TroubledRow]) -> list[Trouble]:
    groups: defaultdict[tuple[SubscriberStatus, str | None], list[TroubledRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.status):
        groups[row.status, None if row.status == "paused" else row.cause].append(row)
    return [
        Trouble(
            status=status,
            cause=cause,
            count=len(group),
            subscribers=[
                TroubledSubscriber(
                    id=row.id, pipeline_id=row.pipeline_id, name=row.name, url=row.display_url, since=row.down_since
                )
                for row in group[:_MOST_NAMED]
            ],
        )
        for (status, cause), group in groups.items()
        if status != "active"
    ]
