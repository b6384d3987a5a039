"""/overview"""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter

from ingest.access.caller import MONITOR
from ingest.api.endpoint import Endpoints, Read
from shared.ids import created_at
from shared.model.keys import CallingKey
from shared.model.overview import (
    FailingPipeline,
    LiveReplica,
    Overview,
    Problem,
    Traffic,
    Trouble,
    TroubledSubscriber,
    Window,
)
from shared.runtime.traffic import ACCEPTED, DELIVERED, FAILED, LATENCY_BOUNDS_MS, latency_bucket, latency_quantiles_ms
from shared.store.database import Executor
from shared.store.monitoring.activity import count_scope_traffic, sample_scope_latencies
from shared.store.monitoring.health import TroubledRow, list_failing_pipelines, list_troubled_subscribers
from shared.store.monitoring.replicas import list_replicas, sum_traffic

endpoints = Endpoints()

_Counts = defaultdict[datetime, Counter[str]]

_MOST_NAMED = 20
_MOST_PIPELINES = 100
_PROBLEMS = {
    "broker_down": "RabbitMQ is not answering. Webhooks are accepted, and are sent when it is back.",
    "no_splitter": "No splitter is running. Webhooks are accepted, and wait until one starts.",
    "no_notifier": "No notifier is running. Nothing is delivered until one starts.",
}


@endpoints.read("/overview", MONITOR, Overview, query=Window)
async def read_overview(call: Read, window: Window) -> Overview:
    """Read recent traffic, the backlog, the live replicas, and whatever is in trouble."""
    replica, starts = call.services.replica, window.step_starts(datetime.now(UTC))
    async with call.db.session() as session:
        counts = await (
            _all_traffic(session, starts, window) if session.scope is None else _scope_traffic(session, starts)
        )
        replicas = await list_replicas(session, replica.timing.replica_timeout_s)
        troubled = await list_troubled_subscribers(session, _MOST_NAMED)
        failing = await list_failing_pipelines(session, _MOST_PIPELINES)
    roles = {row.role for row in replicas}
    codes = ["broker_down"] * (not replica.reaches_broker())
    codes += [f"no_{role}" for role in ("splitter", "notifier") if role not in roles]
    return Overview(
        key=CallingKey(
            id=call.caller.key_id,
            name=call.caller.name,
            role=call.caller.role,
            pipeline_ids=None if call.caller.scope is None else list(call.caller.scope),
            expires_at=call.caller.expires_at,
        ),
        problems=[Problem(code=code, message=_PROBLEMS[code]) for code in codes],
        step_seconds=window.step.seconds,
        traffic=[_traffic(at, counts[at]) for at in starts],
        total=_traffic(starts[0], sum(counts.values(), Counter())),
        backlog=await call.services.backlog.get(call.db),
        replicas=[
            LiveReplica(role=row.role, host=row.host, pid=row.pid, started_at=created_at(row.id)) for row in replicas
        ],
        trouble=[_trouble(list(group)) for _, group in groupby(troubled, attrgetter("status", "cause"))],
        failing_pipelines=[
            FailingPipeline(id=row.id, name=row.name, fault=row.kind, **vars(row.failures)) for row in failing
        ],
    )


async def _all_traffic(db: Executor, starts: list[datetime], window: Window) -> _Counts:
    counts: _Counts = defaultdict(Counter)
    for row in await sum_traffic(db, starts[0], window.step.seconds):
        counts[row.at][row.measure] = row.total
    return counts


async def _scope_traffic(db: Executor, starts: list[datetime]) -> _Counts:
    """Replicas count all pipelines together, so the traffic of some is counted from their jobs."""
    counts: _Counts = defaultdict(Counter)
    for step, accepted, delivered, failed in await count_scope_traffic(db, starts):
        counts[starts[step]].update({ACCEPTED: accepted, DELIVERED: delivered, FAILED: failed})
    samples, sizes = await sample_scope_latencies(db, starts, LATENCY_BOUNDS_MS), Counter[int]()
    for each in samples:
        sizes[each.step] += each.deliveries
    for step, bound_ms, deliveries in samples:  # A sample stands for all of its step's deliveries.
        of_step = counts[starts[step]]
        of_step[latency_bucket(bound_ms)] = max(deliveries * of_step[DELIVERED] // sizes[step], 1)
    return counts


def _traffic(at: datetime, counts: Counter[str]) -> Traffic:
    p50_ms, p95_ms = latency_quantiles_ms(counts, 0.5, 0.95)
    return Traffic(
        at=at,
        accepted=counts[ACCEPTED],
        delivered=counts[DELIVERED],
        failed=counts[FAILED],
        latency_p50_ms=p50_ms,
        latency_p95_ms=p95_ms,
    )


def _trouble(alike: list[TroubledRow]) -> Trouble:
    subscribers = [
        TroubledSubscriber(id=row.id, pipeline_id=row.pipeline_id, name=row.name, url=row.display_url, since=row.since)
        for row in alike
    ]
    return Trouble(status=alike[0].status, cause=alike[0].cause, count=alike[0].total, subscribers=subscribers)
