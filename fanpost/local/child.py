"""A child process that can be found again, and stopped, after its parent was killed."""

from __future__ import annotations

import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fanpost.local.files import read_record, write_record
from shared.settings import SetupError

POLL_SECONDS = 0.05
START_TIMEOUT_SECONDS = 600  # Recovery after a crash replays logs, which takes minutes on a slow disk.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Child:
    def __init__(self, record: Path) -> None:
        self._record = record
        self._popen: subprocess.Popen[bytes] | None = None
        self._process = self._survivor()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise ProcessLookupError(f"{self._record.stem} has not been started")
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._popen.poll() if self._popen else None

    @property
    def running(self) -> bool:
        if self._popen:
            return self._popen.poll() is None
        return self._process is not None and _is_alive(self._process)

    def spawn(self, command: Sequence[str | Path], **options: Any) -> None:
        # The child gets its own session, so that Ctrl-C does not reach it and we choose the order of stopping.
        self._popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self._process = psutil.Process(self._popen.pid)
        with suppress(psutil.NoSuchProcess):
            write_record(self._record, self._identity(self._process))

    def wait_until_ready(self, is_ready: Callable[[], bool], name: str, log: Path) -> None:
        """Waits until the child is ready. If the wait fails or is interrupted, nothing is left running."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        try:
            while not is_ready():
                if (not self.running and not is_ready()) or time.monotonic() > deadline:
                    raise SetupError(f"{name} did not start: {log} says why.")
                time.sleep(POLL_SECONDS)
        except BaseException:
            self.kill()
            raise

    def send(self, number: signal.Signals) -> None:
        if self._process:
            _send(self._process, number)

    def stop(self, number: signal.Signals = signal.SIGTERM, grace_seconds: float = 30) -> None:
        family = self._family()
        self.send(number)
        self.send(signal.SIGCONT)  # A suspended process would never handle the signal.
        _wait(lambda: not self.running, grace_seconds)
        self._kill(family + self._family())

    def kill(self) -> None:
        self.send(signal.SIGSTOP)  # A suspended process cannot fork while we list its children.
        self._kill(self._family())

    def _kill(self, family: list[psutil.Process]) -> None:
        for process in family:
            _send(process, signal.SIGKILL)
        _wait(lambda: not self.running and not any(map(_is_alive, family)), 30)
        self._record.unlink(missing_ok=True)

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            if self._process and self.running:
                return [self._process, *self._process.children(recursive=True)]
        return []

    def _survivor(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            if record := read_record(self._record):
                process = psutil.Process(record["pid"])
                return process if self._identity(process) == record else None
        return None

    def _identity(self, process: psutil.Process) -> dict[str, Any]:
        """Identifies the process and its directory, so that a reused pid or a copied directory does not match."""
        started = str(process.create_time())
        if BOOT_ID.exists():
            # The start time is counted from boot, because Linux derives it from the wall clock, which can be reset.
            started = f"{BOOT_ID.read_text().strip()}+{process.create_time() - psutil.boot_time():.2f}"
        folder = self._record.parent.stat()
        return {"pid": process.pid, "started": started, "folder": [folder.st_dev, folder.st_ino]}


def _send(process: psutil.Process, number: signal.Signals) -> None:
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A killed process shows as a zombie while its other threads still hold its sockets.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _wait(condition: Callable[[], bool], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
