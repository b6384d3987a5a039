"""What a replica counts for the overview's charts. Its heartbeat adds the counts to the database."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping

ACCEPTED, DELIVERED, FAILED = "accepted", "delivered", "failed"

_BOUNDS_MS = (2, 4, 6, 10, 15, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000, 600_000, 86_400_000)
_BUCKETS = [f"within {bound} ms" for bound in _BOUNDS_MS]


def latency_bucket(latency_ms: float) -> str:
    return _BUCKETS[bisect_left(_BOUNDS_MS, latency_ms, hi=len(_BOUNDS_MS) - 1)]


def latency_quantile_ms(counts: Mapping[str, int], quantile: float) -> float | None:
    rank = quantile * sum(counts.get(bucket, 0) for bucket in _BUCKETS)
    for bucket, low, high in zip(_BUCKETS, (0, *_BOUNDS_MS), _BOUNDS_MS, strict=False):
        if (count := counts.get(bucket, 0)) and rank <= count:
            return round(low + (high - low) * rank / count, 1)
        rank -= count
    return None
