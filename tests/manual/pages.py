"""Follows a page of the manual as a reader would.

Each `sh` block is run, and each `text` block is output that must appear, with … for any text. Any other block is saved
as a file if the sentence before it ends in the file's name. A comment before a block can say `in another terminal`,
`fails`, `stop the last terminal first`, `repeat until it shows`, or `not run:` with the reason.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.harness.waiting import until

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "sql/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"(?:`([\w./-]+)`:\n\n)?(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_OUTSIDE_URL = re.compile(r"\b(?:https?|amqps?|postgresql)://(?!(?:[^/\s]*@)?127\.0\.0\.1\b)\S+")


class Block(NamedTuple):
    file_name: str
    remark: str
    language: str
    text: str


def blocks_of(text):
    return [Block(*each) for each in _BLOCK.findall(text)]


def shows(output, expected):
    """The amount of white space does not count, since the width of a table's columns varies."""
    parts = (re.escape(" ".join(each.split())) for line in expected.splitlines() for each in line.split("…"))
    return re.search(".*?".join(filter(None, parts)), " ".join(output.split())) is not None


class Reader:
    """`stand_ins` maps text of the page, such as a host's URL, to what takes its place."""

    def __init__(self, directory, environment):
        self.directory, self.stand_ins, self.transcript = directory, {}, ""
        # `make test ARGS=…` would pass its arguments on to a page's own call of make.
        ours = ("FANPOST_", "XDG_", "MAKE", "ARGS")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        own = {"HOME": str(directory), "PATH": path, "no_proxy": "127.0.0.1", "PYTHONUNBUFFERED": "1"}
        self.environment = inherited | own | environment
        self._terminals = []
        (directory / ".variables").touch()

    def follow(self, page, before=None):
        """`before` maps a command to what is to happen before the block that has it."""
        text, output, pending = (ROOT / page).read_text(), "", dict(before or {})
        assert [each for each in self.stand_ins if each not in text] == []
        if self.stand_ins:
            text = re.sub("|".join(map(re.escape, self.stand_ins)), lambda found: self.stand_ins[found[0]], text)
        for block in blocks_of(text):
            for command in [each for each in pending if each in block.text]:
                pending.pop(command)()
            if block.remark.startswith("not run: "):
                continue
            if block.language == "sh":
                output = self._type(last := block)
            elif block.language == "text":
                self._expect(block, last, output)
            elif block.file_name:
                assert not _OUTSIDE_URL.search(block.text), "It needs a stand-in on loopback."
                (self.directory / block.file_name).parent.mkdir(exist_ok=True)
                (self.directory / block.file_name).write_text(block.text)
        assert not pending

    def close(self):
        while self._terminals:
            self._stop_terminal()

    def _type(self, block):
        assert not _OUTSIDE_URL.search(block.text), "It needs a stand-in on loopback."
        if "stop the last terminal first" in block.remark:
            self._stop_terminal()
        script = f"set -eo pipefail -a; . ./.variables\n{block.text}"
        options = {"cwd": self.directory, "env": self.environment, "stdin": subprocess.DEVNULL}
        if "in another terminal" in block.remark:
            with (log := self.directory / f".terminal-{len(self._terminals)}").open("w") as file:
                process = subprocess.Popen(
                    ["bash", "-c", script], stdout=file, stderr=file, start_new_session=True, **options
                )
            self._terminals.append((process, log))
            return ""
        command = ["bash", "-c", f"{script}\ndeclare -px > ./.variables"]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120, check=False, **options
        )
        self.transcript += f"$ {block.text}{done.stdout}\n"
        if "repeat until it shows" not in block.remark:
            assert bool(done.returncode) == ("fails" in block.remark), f"{block.text}\n{done.stdout}"
        return done.stdout

    def _expect(self, expected, last, output):
        def is_shown():
            nonlocal output
            if any(shows(each, expected.text) for each in [output, *self._terminal_outputs()]):
                return True
            if "repeat until it shows" in last.remark:
                output = self._type(last)
            return False

        can_change = self._terminals or "repeat until it shows" in last.remark
        until(
            is_shown, 90 * bool(can_change), lambda: "\n--\n".join([expected.text, output, *self._terminal_outputs()])
        )

    def _terminal_outputs(self):
        return [log.read_text(errors="replace") for _, log in self._terminals]

    def _stop_terminal(self):
        self.transcript += f"-- A terminal showed:\n{self._terminal_outputs()[-1]}\n"
        process, _ = self._terminals.pop()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait(90)
        until(lambda: not _has_members(process.pid), 90)


def _has_members(group_id):
    for process in psutil.process_iter(["status"]):
        with suppress(ProcessLookupError):
            if process.info["status"] != psutil.STATUS_ZOMBIE and os.getpgid(process.pid) == group_id:
                return True
    return False
