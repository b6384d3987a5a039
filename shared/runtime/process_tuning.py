"""The settings that hold for a role's whole process: its default metrics, its open files and its interpreter."""

from __future__ import annotations

import gc
import resource
import sys
from contextlib import suppress

from prometheus_client import GC_COLLECTOR, PLATFORM_COLLECTOR, REGISTRY, disable_created_metrics


def tune_process() -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    for collector in (GC_COLLECTOR, PLATFORM_COLLECTOR):
        REGISTRY.unregister(collector)
    raise_open_files_limit()
    # Garbage is collected rarely, because reference counting already frees nearly everything.
    gc.set_threshold(20_000, 10, 10)
    # While a thread works on a large body, the event loop waits this long for the GIL after each system call.
    sys.setswitchinterval(0.0005)


def raise_open_files_limit() -> None:
    """Each request in flight takes a file descriptor, and the usual limit is 1,024, or 256 on macOS."""
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 65_536)), hard))
