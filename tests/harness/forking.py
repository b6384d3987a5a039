"""Starts Python programs as real processes that have already imported the libraries.

The tests start several hundred roles and commands, and imports would be most of what each costs.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# The roles themselves are left out, since each registers its own metrics when it is imported.
_CONTEXT.set_forkserver_preload(
    [
        "fanpost.local.discovery",
        "shared.runtime.replica",
        "shared.bulk.slices",
        "shared.store.configuration.pipelines",
        "rich.table",
        "yaml",
    ]
)


class Forked:
    """Runs `python -m MODULE ARGUMENTS`, and has the methods of `subprocess.Popen`. The three streams are files."""

    def __init__(self, module, *arguments, env, cwd=None, stdin=os.devnull, stdout, stderr):
        self.args = [module, *map(str, arguments)]
        self._process = _CONTEXT.Process(target=_run, args=(self.args, env, cwd or Path.cwd(), (stdin, stdout, stderr)))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, environment, directory, streams):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if descriptor else os.O_RDONLY), descriptor)
    sys.stdin, sys.argv = os.fdopen(0), arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
