"""A private Erlang port mapper, through which RabbitMQ nodes and rabbitmqctl find each other."""

from __future__ import annotations

import secrets
import socket
import threading
from pathlib import Path

from fanpost.local.binaries import erlang_bin
from fanpost.local.child import Child
from fanpost.local.files import read_record, write_record
from fanpost.local.ports import LOOPBACK, claim_port


class Epmd:
    """Our own epmd. The one that Erlang would start listens on every interface and outlives the broker."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self._child = Child(self.directory / "epmd.process")
        self._starting = threading.Lock()  # The nodes of a cluster start side by side.
        saved = read_record(self.directory / "epmd.json")
        self.port: int = saved.get("port") or claim_port()
        self.cookie: str = saved.get("cookie") or secrets.token_hex(24)

    def start(self) -> None:
        """Starts epmd, unless it is already running."""
        with self._starting:
            if self._child.running:
                return
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.port = claim_port(self.port)
            write_record(self.directory / "epmd.json", {"port": self.port, "cookie": self.cookie})
            command = [str(erlang_bin() / "epmd"), "-address", LOOPBACK, "-port", str(self.port)]
            log = self.directory / "epmd.log"
            with log.open("wb") as output:
                self._child.spawn(command, cwd=self.directory, stdout=output, stderr=output)
            self._child.wait_until_ready(self._is_listening, "epmd", log)

    def stop(self) -> None:
        self._child.kill()  # It has no state to save.

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0
