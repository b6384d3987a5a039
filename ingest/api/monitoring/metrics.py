"""/metrics: the processes' own counters, and gauges of the whole system, which are counted in the database."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from typing import get_args

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ingest.access.caller import MONITOR
from ingest.api.endpoint import Endpoints, Read
from ingest.api.monitoring.process_metrics import process_metrics
from shared.enums import ROLE_NAMES, TroubleStatus
from shared.ids import created_at
from shared.runtime.endpoints import metrics_response
from shared.runtime.pipeline_labels import OTHER
from shared.store.database import DatabaseUnavailable
from shared.store.monitoring.health import count_troubled_subscribers
from shared.store.monitoring.pipeline_metrics import list_labelled_pipelines
from shared.store.monitoring.replicas import list_replicas

endpoints = Endpoints()

_TIMEOUT_S = 2
_STATES = ("queued", "sending", "retrying", "held")


@dataclass
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@endpoints.read("/metrics", MONITOR, "text/plain", outlasts_database=True)
async def read_metrics(call: Read) -> web.Response:
    """Read the metrics, as Prometheus takes them."""
    settings = call.services.settings
    # A process's counters tell of every pipeline, so a key with a scope gets only what is counted in the database.
    families = await process_metrics(settings.gather_metrics) if call.caller.scope is None else []
    with suppress(DatabaseUnavailable, TimeoutError):  # fanpost_connected then says why these are absent.
        families += await asyncio.wait_for(_system(call), _TIMEOUT_S)
        # A key with a scope has the labels given out among its own pipelines, so that they tell nothing of the rest.
        names = await asyncio.wait_for(list_labelled_pipelines(call.db, settings.metrics_pipelines), _TIMEOUT_S)
        families.append(_pipeline_info(names))
        families += await asyncio.wait_for(_pipeline_backlogs(call, names), _TIMEOUT_S)
    return metrics_response(generate_latest(_Families(families)))


def _gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


async def _system(call: Read) -> list[Metric]:
    backlog = await call.services.backlog.get(call.db)
    roles = Counter(row.role for row in await list_replicas(call.db, call.services.replica.timing.replica_timeout_s))
    trouble = await count_troubled_subscribers(call.db)
    age_s = (datetime.now(UTC) - backlog.oldest_at).total_seconds() if backlog.oldest_at else 0
    return [
        GaugeMetricFamily("fanpost_backlog_jobs", "Jobs whose actions have not run.", backlog.pending_jobs),
        _gauge(
            "fanpost_backlog_deliveries",
            "Open deliveries. Scale notifiers on those that are queued.",
            "state",
            backlog.model_dump(include=set(_STATES)),
        ),
        GaugeMetricFamily("fanpost_backlog_oldest_age_seconds", "The age of the oldest unfinished job.", age_s),
        _gauge("fanpost_replicas", "Live replicas.", "role", {role: roles[role] for role in ROLE_NAMES}),
        _gauge(
            "fanpost_subscribers_in_trouble",
            "Subscribers whose status is not active.",
            "status",
            {status: trouble.get(status, 0) for status in get_args(TroubleStatus)},
        ),
    ]


def _pipeline_info(names: dict[str, str]) -> Metric:
    info = GaugeMetricFamily("fanpost_pipeline_info", "Each labelled pipeline's name.", labels=["pipeline", "name"])
    for label_and_name in (names | {OTHER: OTHER}).items():  # A join on the label would otherwise drop `other`.
        info.add_metric(label_and_name, 1)
    return info


async def _pipeline_backlogs(call: Read, names: dict[str, str]) -> list[Metric]:
    rows = await call.services.pipeline_backlogs.get(call.db)
    sizes, ages_s, now = Counter[tuple[str, str]](), dict.fromkeys([*names, OTHER], 0.0), datetime.now(UTC)
    for row in rows:
        label = row.pipeline_id if row.pipeline_id in names else OTHER
        sizes[label, row.state] += row.size
        ages_s[label] = max(ages_s[label], (now - created_at(row.oldest_job_id)).total_seconds())
    deliveries = GaugeMetricFamily(
        "fanpost_pipeline_backlog_deliveries", "Open deliveries.", labels=["pipeline", "state"]
    )
    for key in product(ages_s, _STATES):
        deliveries.add_metric(key, sizes[key])
    jobs = {label: sizes[label, "pending"] for label in ages_s}
    return [
        deliveries,
        _gauge("fanpost_pipeline_backlog_jobs", "Jobs whose actions have not run.", "pipeline", jobs),
        _gauge(
            "fanpost_pipeline_backlog_oldest_age_seconds", "The age of the oldest unfinished job.", "pipeline", ages_s
        ),
    ]
