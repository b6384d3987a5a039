"""The three roles as real processes."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import requests

from fanpost.local.ports import claim_port
from tests.harness.client import Client
from tests.harness.services import query, with_channel
from tests.harness.waiting import until

ROLES = ("ingest", "splitter", "notifier")


class Role:
    def __init__(self, name, module, environment, log_path):
        self.name, self.log_path, self.port = name, log_path, claim_port()
        self._module = module
        self.url = f"http://127.0.0.1:{self.port}"
        self._environment = {
            "FANPOST_PORT" if name == "ingest" else "FANPOST_METRICS_PORT": str(self.port)
        } | environment
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            command = [sys.executable, "-P", "-m", self._module, self.name]
            self.process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()[-3000:]
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/ready", timeout=10).ok
        return False

    def wait_ready(self):
        until(self.is_ready, 60, lambda: self.log_path.read_text()[-3000:], 0.1)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0

    def kill(self):
        self.process.kill()
        assert self.process.wait(60) == -signal.SIGKILL

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1] if line.startswith("{")]


class Gateway(Client):
    """Keyword arguments are settings, as in `max_body_bytes=1000`."""

    module = "fanpost"

    def __init__(self, database_url, amqp_url, directory, roles=ROLES, environment=None, **settings):
        self.database_url, self.amqp_url, self.directory = database_url, amqp_url, directory
        self.key, self.roles = f"key-{uuid.uuid4().hex}", []
        self._settings = {
            "database_url": database_url,
            "amqp_url": amqp_url,
            "api_key": self.key,
            "allow_networks": "127.0.0.0/8,::1",
        } | settings
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FANPOST_")}
        self._environment = inherited | (environment or {})
        self._first_roles = roles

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
        self.roles.append(
            role := Role(
                name, self.module, self._environment | variables, self.directory / f"{name}-{len(self.roles)}.log"
            )
        )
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

    def count(self, rows):
        return self.query(f"select count(*) from {rows}")[0][0]

    def broker(self, work):
        return with_channel(self.amqp_url, work)

    def ready_in(self, queue):
        return self.broker(lambda channel: channel.queue_declare(queue, passive=True)).message_count
