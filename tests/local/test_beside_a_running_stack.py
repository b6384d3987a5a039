import json
import re
import socket
import stat
import subprocess
from contextlib import suppress

import psutil
import pytest

from fanpost.local.ports import claim_port
from fanpost.local.readiness import responds
from tests.local.foreground import FANPOST, Up, call, delivers, environment, eventually, fanpost


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Up(home, "--notifiers", "2", data_dir=home / ("Zoë's long folder " * 8).strip()) as up:
        yield up.ready()
        up.process.terminate()
        up.exit_code()


def test_the_printed_commands_work_when_pasted_and_do_not_show_the_key(up, tmp_path):
    command = re.search(r"  curl .*?\n\n", up.output, re.DOTALL)[0]
    pasted = subprocess.run(["sh", "-c", command], env=environment(up.home), cwd="/", capture_output=True, check=True)
    source_url = json.loads(pasted.stdout)["pipeline"]["sourceUrl"]
    listen = re.search(r"  (.* listen .*)", up.output)[1]
    with (log := tmp_path / "listen.log").open("w") as file:
        listener = subprocess.Popen(
            ["sh", "-c", f"exec {listen}"], env=environment(up.home), cwd="/", stdout=file, stderr=file
        )
    try:
        eventually(lambda: "Added the temporary subscriber" in log.read_text())
        call(source_url, "", {"password": "hunter2"})
        eventually(lambda: '{"password": "***MASKED***"}' in log.read_text())
    finally:
        listener.terminate()
        listener.wait()
    assert up.key not in up.output


def test_the_printed_login_opens_the_management_api(up):
    url, user, password = re.search(r"Management UI +(\S+) +\(user (\w+), password (\w+)\)", up.output).groups()
    login = f"{user}:{password}"
    whoami = subprocess.check_output(["curl", "-sf", "-u", login, f"{url}/api/whoami"], env=environment(up.home))
    assert b"administrator" in whoami


def test_the_broker_and_the_roles_listen_on_loopback_below_32768(up):
    names = ["rabbitmq", "epmd", "ingest", "splitter", "notifier-1", "notifier-2"]
    listening = [c.laddr for name in names for c in up.member(name).net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 8
    assert all(address.ip in ("127.0.0.1", "::1") and address.port < 32768 for address in listening)


def test_files_with_passwords_are_private(up):
    for name in [
        "stack.json",
        "encryption.key",
        "postgres/service.json",
        "rabbitmq/service.json",
        "rabbitmq/rabbitmq.conf",
    ]:
        assert stat.S_IMODE((up.data_dir / name).stat().st_mode) == 0o600


def test_key_and_migrate_need_no_configuration(up):
    assert call(f"{up.url}/pipelines", fanpost(up.home, "key").stdout.strip())["success"]
    assert fanpost(up.home, "migrate").stdout == "The schema is up to date.\n"


def test_a_command_that_is_given_only_the_urls_finds_the_stacks_encryption_key(up):
    record = (up.data_dir / "stack.json").read_text()
    assert (up.data_dir / "encryption.key").read_text().strip() not in record
    urls = {f"FANPOST_{name.upper()}": json.loads(record)["settings"][name] for name in ("database_url", "amqp_url")}
    assert "Every secret is encrypted" in fanpost(up.home, "doctor", **urls).stdout


def test_an_extra_notifier_needs_no_configuration(up):
    port = claim_port()
    with subprocess.Popen([FANPOST, "notifier"], env=environment(up.home, FANPOST_METRICS_PORT=str(port))) as notifier:
        try:
            eventually(lambda: responds(f"http://127.0.0.1:{port}/ready"))
        finally:
            notifier.terminate()
    assert notifier.returncode == 0


def test_a_data_directory_in_use_gets_one_line_and_its_stack_is_unharmed(up):
    second = fanpost(up.home, "up", "--data-dir", up.data_dir, "--port", claim_port())
    (line,) = second.stderr.splitlines()
    assert second.returncode == 1
    assert f"process {up.process.pid}" in line
    assert "--data-dir" in line
    assert fanpost(up.home, "key").stdout.strip() == up.key


def test_killed_roles_and_services_come_back_even_when_a_port_was_taken_meanwhile(up):
    killed = [up.member(name) for name in ("ingest", "notifier-2", "rabbitmq", "postgres")]
    port = int(re.search(r"postgresql://.*?:(\d+)/", (up.data_dir / "stack.json").read_text())[1])
    up.process.suspend()
    for process in [*killed, *killed[-1].children()]:
        with suppress(psutil.NoSuchProcess):  # PostgreSQL's children come and go.
            process.kill()
    eventually(lambda: all(process.status() == psutil.STATUS_ZOMBIE for process in killed))
    with socket.create_server(("127.0.0.1", port)):
        up.process.resume()
        eventually(lambda: f":{port}/" not in (up.data_dir / "stack.json").read_text())
        eventually(lambda: responds(f"{up.url}/ready"))
        assert delivers(up.url, up.key)
