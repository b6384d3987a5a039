"""The three roles as real processes."""

import json
import os
import signal
import subprocess
import sys
import uuid
from dataclasses import asdict
from itertools import count
from pathlib import Path

from fanpost.local.ports import claim_port
from fanpost.local.readiness import reaches_services
from shared.timing import Timing
from tests.harness.client import Client
from tests.harness.forking import Forked
from tests.harness.services import holding, query, with_channel
from tests.harness.waiting import until

ROOT = Path(__file__).parents[2]
ROLES = ("ingest", "splitter", "notifier")
QUICK = Timing(
    heartbeat_interval_s=0.5,
    recovery_interval_s=0.5,
    publish_allowance_s=2,
    consumer_idle_s=1.5,
    alert_interval_s=0.5,
    alert_gathering_s=1,
    release_scan_interval_s=0.25,
)
"""Shortens only the waits whose early end is harmless on a busy machine: at worst, a message is published twice."""


class Role:
    def __init__(self, name, program, environment, log_path, *, forks):
        self.name, self.log_path, self.port = name, log_path, claim_port()
        self._program, self._forks, self._parsed, self._parsed_bytes = program, forks, [], 0
        self.url = f"http://127.0.0.1:{self.port}"
        self._environment = {
            "FANPOST_PORT" if name == "ingest" else "FANPOST_METRICS_PORT": str(self.port)
        } | environment
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            if self._forks:
                self.process = Forked(*self._program, env=self._environment, stdout=log.name, stderr=log.name)
            else:
                command = [sys.executable, "-m", *self._program]
                self.process = subprocess.Popen(command, env=self._environment, cwd=ROOT, stdout=log, stderr=log)

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()[-3000:]
        return reaches_services(self.url)

    def wait_ready(self):
        until(self.is_ready, 60, lambda: self.log_path.read_text()[-3000:], 0.05)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0

    def kill(self):
        self.process.kill()
        assert self.process.wait(60) == -signal.SIGKILL

    def log(self):
        """Parses each line only once, since a shared gateway's log grows long and is checked after every test."""
        with self.log_path.open("rb") as log:
            log.seek(self._parsed_bytes)
            lines = [line for line in log.read().splitlines(keepends=True) if line.endswith(b"\n")]
        self._parsed_bytes += sum(map(len, lines))
        self._parsed += [json.loads(line) for line in lines if line.startswith(b"{")]
        return list(self._parsed)


class Gateway(Client):
    """Keyword arguments are settings, as in `max_body_bytes=1000`. Without a `timing`, the real command runs.

    With an `environment`, each role is a new interpreter, since Python and libraries read variables as they start.
    """

    module = "tests.harness.role"

    def __init__(self, database_url, amqp_url, directory, roles=ROLES, environment=None, timing=None, **settings):
        self.timing = timing
        self.database_url, self.amqp_url, self.directory = database_url, amqp_url, directory
        self.key, self.roles, self._role_numbers = f"key-{uuid.uuid4().hex}", [], count()
        self._settings = {
            "database_url": database_url,
            "amqp_url": amqp_url,
            "api_key": self.key,
            "allow_networks": "127.0.0.0/8,::1",
        } | settings
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FANPOST_")}
        self._environment = inherited | (environment or {})
        self._first_roles, self._forks = roles, not environment

    def __enter__(self):
        try:
            for role in [self.launch(name) for name in self._first_roles]:
                role.wait_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for role in self.roles:
            role.process.kill()
            role.process.wait()

    @property
    def url(self):
        return self.role("ingest").url

    def launch(self, name, **settings):
        variables = {f"FANPOST_{key.upper()}": str(value) for key, value in (self._settings | settings).items()}
        program = [self.module, name, json.dumps(asdict(self.timing))] if self.timing else ["fanpost", name]
        log_path = self.directory / f"{name}-{next(self._role_numbers)}.log"
        self.roles.append(role := Role(name, program, self._environment | variables, log_path, forks=self._forks))
        return role

    def add(self, name, **settings):
        return self.launch(name, **settings).wait_ready()

    def role(self, name):
        return next(role for role in self.roles if role.name == name)

    def logs(self):
        return "".join(role.log_path.read_text() for role in self.roles)

    def errors(self):
        return [line for role in self.roles for line in role.log() if line["level"] == "error"]

    def query(self, statement, *arguments):
        return query(self.database_url, statement, *arguments)

    def holding(self, lock):
        """Keeps the statement's locks until the block ends."""
        return holding(self.database_url, lock)

    def editing(self, pipeline):
        """Locks the pipeline's subscribers until the block ends, as a long edit does."""
        return self.holding(f"select from subscribers where pipeline_id = '{pipeline['id']}' for no key update")

    def shorten_leases(self, subscriber):
        """Makes its leases run out. One that is short from the start may end before its pull has answered."""
        self.query(
            "update open_deliveries set lease = tstzrange(lower(lease), lower(lease) + interval '0.2 s') "
            "where subscriber_id = $1 and state = 'sending'",
            subscriber["id"],
        )

    def count(self, rows):
        return self.query(f"select count(*) from {rows}")[0][0]

    def delete_busy_pipelines(self, after_id):
        """Ends the retries and the hung requests of the pipelines that were made after this id."""
        for (id_,) in self.query("select distinct pipeline_id from open_deliveries where pipeline_id > $1", after_id):
            assert self.request("DELETE", f"/pipelines/{id_}").status_code in (200, 404)

    def broker(self, work):
        return with_channel(self.amqp_url, work)

    def ready_in(self, queue):
        return self.broker(lambda channel: channel.queue_declare(queue, passive=True)).message_count
