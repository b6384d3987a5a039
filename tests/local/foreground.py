"""Runs the `fanpost` command as a user would, in a home folder of its own."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil
from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from fanpost.local.ports import claim_port

FANPOST = str(Path(sys.executable).with_name("fanpost"))
ROOT = Path(__file__).parents[2]


def eventually(condition, timeout_seconds=90):
    return Retrying(retry=retry_if_not_result(bool), stop=stop_after_delay(timeout_seconds), wait=wait_fixed(0.05))(
        condition
    )


def environment(home, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("FANPOST_", "XDG_"))}
    return inherited | {"HOME": str(home), "no_proxy": "127.0.0.1"} | settings


def fanpost(home, *args, program=FANPOST, **settings):
    command, env = [program, *map(str, args)], environment(home, **settings)
    return subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=120, check=False)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def call(url, key, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(url, data, {"Authorization": f"Bearer {key}", "Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return json.load(response)


@contextmanager
def subscriber(before_answering=lambda: None):
    """Yields its URL and the bodies that it has received."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            before_answering()
            with suppress(OSError):
                self.send_response(204)
                self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook", bodies
        finally:
            server.shutdown()


def send_webhook(url, key, subscriber_url):
    """Answers the job's URL."""
    wanted = {"name": "Test", "subscribers": [{"url": subscriber_url, "timeoutSeconds": 120}]}
    source_url = call(f"{url}/pipelines", key, wanted)["pipeline"]["sourceUrl"]
    return f"{url}/jobs/{call(source_url, '', {'n': 1})['jobId']}"


def delivers(url, key):
    with subscriber() as (subscriber_url, bodies):
        job_url = send_webhook(url, key, subscriber_url)
        eventually(lambda: call(job_url, key)["data"]["status"] == "completed")
        return bodies == [{"n": 1}]


class Up:
    """One `fanpost up`. Leaving the `with` block kills whatever it was seen to start."""

    def __init__(self, home, *args, data_dir=None, port=None, program=FANPOST, **settings):
        self.home, self.port = home, port or claim_port()
        self.data_dir = data_dir or home / ".local/share/fanpost"
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = home / f"up-{claim_port()}.log"
        self._seen = set()
        command = [program, "up", "--port", str(self.port), *args, *(["--data-dir", data_dir] if data_dir else [])]
        env = environment(home, FANPOST_ALLOW_NETWORKS="127.0.0.0/8", **settings)
        with self._log.open("ab") as log:
            self.process = psutil.Popen(command, env=env, cwd=home, stdout=log, stderr=log, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_all()

    @property
    def output(self):
        return self._log.read_text()

    @property
    def key(self):
        return json.loads((self.data_dir / "stack.json").read_text())["key"]

    def children(self):
        """Every living process that it has started."""
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self.process.children(recursive=True))
        return [process for process in self._seen if alive(process)]

    def member(self, name):
        (record,) = self.data_dir.glob(f"*/{name}.process")
        return psutil.Process(json.loads(record.read_text())["pid"])

    def ready(self):
        eventually(lambda: (self.children(), "Fanpost is ready" in self.output or self.process.poll() is not None)[1])
        assert self.process.poll() is None, self.output
        self.children()
        return self

    def exit_code(self):
        eventually(lambda: (self.children(), self.process.poll() is not None)[1])
        return self.process.returncode

    def kill_all(self):
        with suppress(psutil.NoSuchProcess):
            self.process.suspend()
        for process in [*self.children(), self.process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        eventually(lambda: not self.children())
