"""Describes the metrics that each process counts."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import import_module

from prometheus_client.metrics import MetricWrapperBase

from scripts.reference.markdown import escaped, table
from shared.enums import ROLE_NAMES
from shared.runtime.pipeline_labels import PipelineCounter


def metrics(package: str) -> str:
    """Describes those that the modules of this package declare."""
    for role in ROLE_NAMES:
        import_module(f"{role}.main")
    modules = [module for name, module in sys.modules.items() if name.startswith(f"{package}.")]
    rows = {row for module in modules for value in vars(module).values() for row in _rows(value)}
    return table(("Metric", "Type", "Labels", "Meaning"), sorted(rows))


def _rows(value: object) -> Iterator[tuple[str, str, str, str]]:
    # Neither kind has a public way to tell its labels before it has counted something.
    if isinstance(value, PipelineCounter):
        family, labels = value.family(set()), value._label_names
    elif isinstance(value, MetricWrapperBase):
        family, labels = next(iter(value.describe())), list(value._labelnames)
    else:
        return
    name = f"{family.name}_total" if family.type == "counter" else family.name
    yield f"`{name}`", family.type, ", ".join(f"`{label}`" for label in labels), escaped(family.documentation)
