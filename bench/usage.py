"""The CPU and memory that each part of Fanpost uses."""

import threading
import time
from contextlib import suppress

import psutil

from bench.systems import ROLES


def _total(processes, measure):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


class Usage:
    def __init__(self, system):
        self._system, self._done = system, threading.Event()
        self.peak_mb = dict.fromkeys(ROLES, 0)

    def __enter__(self):
        self._started, self._before_s = time.perf_counter(), self._cpu_s()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._watcher.join()
        self.elapsed_s = time.perf_counter() - self._started
        self.cpu_s = {name: seconds - self._before_s[name] for name, seconds in self._cpu_s().items()}

    def cpu_us_each(self, count):
        return {name: round(seconds * 1e6 / count) for name, seconds in self.cpu_s.items()}

    def percent_of_a_core(self):
        return {name: round(100 * seconds / self.elapsed_s, 1) for name, seconds in self.cpu_s.items()}

    def _cpu_s(self):
        return {name: _total(each, lambda p: sum(p.cpu_times()[:4])) for name, each in self._system.parts().items()}

    def _watch(self):
        """Samples memory. A role's figure is that of its largest replica, children included."""
        while True:
            replicas = [(name, processes) for name, processes in self._system.members() if name in ROLES]
            for _ in range(5):
                for role, processes in replicas:
                    size_mb = round(_total(processes, lambda process: process.memory_info().rss) / 1e6)
                    self.peak_mb[role] = max(self.peak_mb[role], size_mb)
                if self._done.wait(0.2):
                    return
