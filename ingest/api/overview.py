"""/overview"""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from math import ceil

from ingest.api.operation import Call, Operations
from shared.ids import created_at
from shared.model.overview import Overview, Replica, Traffic, Trouble, TroubledSubscriber, Window
from shared.runtime.traffic import ACCEPTED, DELIVERED, FAILED, latency_quantile_ms
from shared.store.database import Row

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
        for at, measure, count in await session.fetch("sum_traffic", start, step.seconds):
            counts[at][measure] = count
        replicas = await session.fetch("list_replicas")
        troubled = await session.fetch("list_troubled_subscribers")
    return Overview(
        step_seconds=step.seconds,
        traffic=[_traffic(at, counts[at]) for at in (start + index * step for index in range(points))],
        total=_traffic(start, sum(counts.values(), Counter())),
        backlog=await call.services.backlog.get(),
        replicas=[
            Replica(role=role, host=host, pid=pid, started_at=created_at(id_)) for id_, role, host, pid in replicas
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


def _by_cause(rows: list[Row]) -> list[Trouble]:
    groups: defaultdict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["status"], row["cause"]].append(row)
    return [
        Trouble(
            status=group[0]["status"],
            cause=group[0]["cause"],
            count=len(group),
            subscribers=[
                TroubledSubscriber(
                    id=row["id"],
                    pipeline_id=row["pipeline_id"],
                    name=row["name"],
                    url=row["display_url"],
                    since=row["down_since"],
                )
                for row in group[:_MOST_NAMED]
            ],
        )
        for group in groups.values()
    ]
