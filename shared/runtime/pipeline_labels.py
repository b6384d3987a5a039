"""Counters by pipeline. A bounded number of pipelines have their id as the label `pipeline`, and the rest share one.

The label is never a pipeline's name, since names change and repeat, and workers serve their metrics without a key.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from shared.store.database import Executor
from shared.store.monitoring.pipeline_metrics import list_labelled_pipelines

OTHER = "other"
LABEL_INTERVAL_S = 2


class PipelineCounters(Collector):
    def __init__(self) -> None:
        self._counters: list[PipelineCounter] = []
        self._labels = {OTHER}

    def add(self, name: str, text: str, label: str = "", values: Sequence[str] = ()) -> PipelineCounter:
        """`label` is a second label. Its known `values` start at zero, so that `rate` sees their first increase."""
        self._counters.append(counter := PipelineCounter(name, text, label, values))
        return counter

    def collect(self) -> Iterable[Metric]:
        return [counter.family(self._labels) for counter in self._counters]

    async def relabel(self, db: Executor, most: int) -> None:
        """Reads which pipelines have a label. Until then, what was counted for any other pipeline is not shown."""
        # A pipeline that is first counted during the query may be too new for it, and so waits for the next round.
        counted = {key[0] for counter in self._counters for key in counter.counts}
        labels = {OTHER, *await list_labelled_pipelines(db, most)}
        for counter in self._counters:
            counter.remove(dropped=self._labels - labels, merged=counted - self._labels - labels)
        self._labels = labels


class PipelineCounter:
    def __init__(self, name: str, text: str, label: str, values: Sequence[str]) -> None:
        self._name, self._text = name, text
        self._label_names = ["pipeline", label] if label else ["pipeline"]
        self._known: list[tuple[str, ...]] = [(value,) for value in values] if label else [()]
        self.counts = Counter[tuple[str, ...]]()
        """By the pipeline's id, and the second label's value if there is one."""

    def family(self, labels: set[str]) -> Metric:
        family = CounterMetricFamily(self._name, self._text, labels=self._label_names)
        zeros = {(label, *rest): 0 for label in labels for rest in self._known}
        for key, count in (zeros | self.counts).items():
            if key[0] in labels:
                family.add_metric(key, count)
        return family

    def remove(self, dropped: set[str], merged: set[str]) -> None:
        """Counts that were shown under their own label are dropped, since they would be a false burst in `other`."""
        for key in list(self.counts):
            if key[0] in dropped:
                del self.counts[key]
            elif key[0] in merged:
                self.counts[OTHER, *key[1:]] += self.counts.pop(key)


BY_PIPELINE = PipelineCounters()
REGISTRY.register(BY_PIPELINE)
