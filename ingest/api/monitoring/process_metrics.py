"""Collects this process's metrics, and those of the workers that `fanpost up` runs beside it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import aiohttp
from prometheus_client import REGISTRY
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families

_TIMEOUT_S = 2


async def process_metrics(worker_urls: Sequence[str]) -> list[Metric]:
    families = list(REGISTRY.collect())
    return _merged([("ingest", families), *await _gather(worker_urls)]) if worker_urls else families


async def _gather(urls: Sequence[str]) -> list[tuple[str, list[Metric]]]:
    async def fetch(session: aiohttp.ClientSession, url: str) -> list[Metric]:
        with suppress(aiohttp.ClientError, TimeoutError):  # A worker that is restarting has none.
            async with session.get(url, raise_for_status=True) as response:
                return list(text_string_to_metric_families(await response.text()))
        return []

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S)) as session:
        gathered = await asyncio.gather(*(fetch(session, url) for url in urls))
    return [(f"worker-{number}", families) for number, families in enumerate(gathered, 1)]


def _merged(processes: list[tuple[str, list[Metric]]]) -> list[Metric]:
    """Returns one family for each name, with each sample labelled by its process.

    prometheus_client's multiprocess mode is not used, because it cannot export the process collector's metrics or a
    gauge that is read from a function. A sum would fall, like a reset, whenever one process restarts.
    """
    merged: dict[str, Metric] = {}
    for process, families in processes:
        for family in families:
            into = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            into.samples += [sample._replace(labels=sample.labels | {"process": process}) for sample in family.samples]
    return list(merged.values())
