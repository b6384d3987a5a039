"""The `fanpost` command as a real process."""

import json
import os
import pty
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness.forking import Forked
from tests.harness.waiting import until

COMMAND = [sys.executable, "-P", "-m", "fanpost"]


class Terminal:
    def __init__(self, directory, **variables):
        self.directory, self.started = directory, []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FANPOST_")}
        # With these two, no stack that happens to run on this machine is found.
        self.environment = inherited | {"XDG_STATE_HOME": str(directory), "XDG_DATA_HOME": str(directory)} | variables

    def run(self, *arguments, code=0, stdin="", **variables):
        with TemporaryDirectory() as folder:
            streams = {name: Path(folder, name) for name in ("stdin", "stdout", "stderr")}
            streams["stdin"].write_text(stdin)
            process = Forked("fanpost", *arguments, env=self.environment | variables, cwd=self.directory, **streams)
            try:
                process.wait(60)
            finally:
                process.kill()
            outputs = streams["stdout"].read_text(), streams["stderr"].read_text()
        done = subprocess.CompletedProcess(process.args, process.poll(), *outputs)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def __call__(self, *arguments, **options):
        return self.run(*arguments, **options).stdout

    def json(self, *arguments, **options):
        answer = json.loads(self(*arguments, "--json", **options))
        return answer["pipeline"] if "pipeline" in answer else answer["data"]

    def error(self, *arguments, code=1, **options):
        return self.run(*arguments, code=code, **options).stderr

    def answering(self, reply, *arguments):
        """Types the reply on a terminal. Returns the exit code and the question."""
        keyboard, terminal = pty.openpty()
        with os.fdopen(keyboard, "w", buffering=1) as keys, os.fdopen(terminal) as stdin:
            print(reply, file=keys)
            options = {"env": self.environment, "capture_output": True, "text": True, "timeout": 60}
            done = subprocess.run([*COMMAND, *arguments], stdin=stdin, check=False, **options)
        return done.returncode, done.stderr

    def on_screen(self, *arguments):
        """Returns the bytes that a terminal gets as the command's standard output. They must fit its buffer."""
        screen, terminal = pty.openpty()
        with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stdout:
            subprocess.run([*COMMAND, *arguments], stdout=stdout, env=self.environment, timeout=60, check=True)
            return shown.read(4096)

    def launch(self, *arguments, **options):
        self.started.append(running := Running(self, arguments, **options))
        return running

    def start(self, *arguments, **options):
        """Returns once the command has said that it is ready."""
        running = self.launch(*arguments, **options)
        until(lambda: "Ctrl-C" in running.errors(), 30, running.errors)
        return running

    def close(self):
        for running in self.started:
            running.process.kill()
            running.process.wait()


class Running:
    def __init__(self, terminal, arguments, stdout=None):
        self._output, self._errors = (terminal.directory / uuid.uuid4().hex for _ in range(2))
        with self._output.open("wb") as output, self._errors.open("wb") as errors:
            self.process = subprocess.Popen(
                [*COMMAND, *arguments],
                env=terminal.environment,
                stdout=stdout or output,
                stderr=errors,
                # Tests that run in a shell's background inherit an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
            )

    def output(self):
        return self._output.read_text()

    def errors(self):
        return self._errors.read_text()

    def records(self):
        return [json.loads(line) for line in self.output().split("\n")[:-1]]

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(20)
