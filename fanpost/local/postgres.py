"""A private PostgreSQL server."""

from __future__ import annotations

import os
import pwd
import secrets
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fanpost.local.binaries import postgres_bin
from fanpost.local.child import Child
from fanpost.local.files import read_record, write_private, write_record
from fanpost.local.ports import LOOPBACK, claim_port
from shared.settings import SetupError

OPEN_FILES = Path("/proc/self/fd")

SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",  # A socket's path may be only about 100 bytes long.
    "max_connections": "300",
    "shared_buffers": "256MB",
    "min_dynamic_shared_memory": "16MB",  # Otherwise it comes from /dev/shm, where a killed server leaves it.
    "max_wal_size": "2GB",
    "autovacuum_naptime": "10s",
    "default_statistics_target": "10",  # Analysing a busy table is felt as latency, and lookups are by key anyway.
    "timezone": "UTC",
    "log_checkpoints": "off",
    # Parameters, and the failing rows that an error's detail quotes, hold payloads and secrets.
    "log_parameter_max_length": "0",
    "log_parameter_max_length_on_error": "0",
    "log_error_verbosity": "terse",
}


class Postgres:
    """Keeps its port and password in `directory`, so `url` outlasts a restart unless the port was taken meanwhile."""

    name = "PostgreSQL"
    user = "fanpost"

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.log = self.directory / "output.log"
        # Under root this folder belongs to the server's account, so the files that we trust stay outside it.
        self._home = self.directory / "server"
        self.data = self._home / "data"
        self._child = Child(self.directory / "postgres.process")
        saved = read_record(self.directory / "service.json")
        self.port: int = saved.get("port") or claim_port()
        self.password: str = saved.get("password") or secrets.token_hex(16)

    @property
    def url(self) -> str:
        return f"postgresql://{self.user}:{self.password}@{LOOPBACK}:{self.port}/fanpost"

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.running

    def start(self) -> None:
        """Returns once it accepts connections. A server left over in this directory is stopped first."""
        self.stop()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.port = claim_port(self.port)
        write_record(self.directory / "service.json", {"port": self.port, "password": self.password})
        self._home.mkdir(mode=0o700, exist_ok=True)
        _hand_over(self._home)
        if not self.data.exists():
            self._initialize()
        # The old pid file is removed, because PostgreSQL would take a zombie or a reused pid for a running server.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        programs = postgres_bin((self.data / "PG_VERSION").read_text().strip())
        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        with self._launch() as (home, options):
            self._child.spawn([programs / "postgres", "-D", home / "data", "-p", str(self.port), *settings], **options)
        self._child.wait_until_ready(self._is_ready, self.name, self.log)

    def stop(self) -> None:
        self._child.stop(signal.SIGINT, grace_seconds=60)  # On SIGTERM it would wait for every client to leave.

    def kill(self) -> None:
        self._child.kill()

    def _is_ready(self) -> bool:
        with suppress(FileNotFoundError):
            return (self.data / "postmaster.pid").read_bytes().split()[-1:] == [b"ready"]
        return False

    def _initialize(self) -> None:
        """Builds the cluster under a temporary name, so that an interrupted first start leaves no partial cluster."""
        programs, draft = postgres_bin(), self._home / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        write_private(self._home / "password", self.password)
        _hand_over(self._home / "password")
        with self._launch() as (home, options):
            access = [f"--username={self.user}", f"--pwfile={home / 'password'}", "--auth=scram-sha-256"]
            self._child.spawn(
                [programs / "initdb", "-D", home / "draft", "-E", "UTF8", "--locale=C", *access], **options
            )
            self._child.wait_until_ready(lambda: self._child.exit_code == 0, self.name, self.log)
            single_user = [f"{programs}/postgres", "--single", "-D", f"{home}/draft", "--exit_on_error=on", "postgres"]
            self._child.spawn(["sh", "-c", 'echo "CREATE DATABASE fanpost" | "$@"', "sh", *single_user], **options)
            self._child.wait_until_ready(lambda: self._child.exit_code == 0, self.name, self.log)
        (self._home / "password").unlink()
        draft.rename(self.data)

    @contextmanager
    def _launch(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yields the path by which a server program reaches its folder, and the options to spawn it with."""
        home, descriptor = self._home, os.open(self._home, os.O_RDONLY)
        options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        if account := _server_account():
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            if OPEN_FILES.is_dir():
                # The folder is passed as an open descriptor, because the account may lack access to a parent, such as
                # /root.
                home, options["pass_fds"] = OPEN_FILES / str(descriptor), [descriptor]
        try:
            with self.log.open("ab") as log:
                yield home, options | {"stdout": log, "stderr": log}
        finally:
            os.close(descriptor)


def _server_account() -> pwd.struct_passwd | None:
    """Returns another account for the server if we run as root, which PostgreSQL refuses. Otherwise returns None."""
    if os.geteuid() != 0:
        return None
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise SetupError("PostgreSQL cannot run as root: add a user named postgres, or run Fanpost as an ordinary user.")


def _hand_over(path: Path) -> None:
    """Gives the path and all below it, which may be a restored backup, to the server's account."""
    if (account := _server_account()) and path.stat().st_uid != account.pw_uid:
        for entry in [*path.rglob("*"), path]:
            os.lchown(entry, account.pw_uid, account.pw_gid)
