import os
from contextlib import ExitStack

import pytest

from fanpost.local import data_directory
from fanpost.local.discovery import Api, RunningStack, announce, find_api, find_key, find_settings
from shared.settings import SetupError


@pytest.fixture
def running(tmp_path, monkeypatch):
    """Announces a stack as `fanpost up` does, and holds its lock."""
    for name in [name for name in os.environ if name.startswith(("FANPOST_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    with ExitStack() as locks:

        def run(name, port):
            locks.enter_context(data_directory.locked(tmp_path / name))
            urls = {"database_url": f"postgresql://127.0.0.1/{name}", "amqp_url": f"amqp://127.0.0.1/{name}"}
            settings = urls | {"allow_networks": "127.0.0.0/8", "log_level": "debug"}
            announce(RunningStack(tmp_path / name, f"http://127.0.0.1:{port}", f"key-{name}", settings), listed=True)
            return tmp_path / name

        run.end_all = locks.close
        yield run


def test_the_only_stack_is_found_wherever_its_data_is(running):
    running("a", 4001)
    assert find_api(None) == Api("http://127.0.0.1:4001", "key-a")


def test_a_replica_inherits_the_stacks_settings_except_those_in_its_environment(running, monkeypatch):
    running("a", 4001)
    monkeypatch.setenv("FANPOST_LOG_LEVEL", "error")
    settings = find_settings(None, "database_url", "amqp_url")
    assert (str(settings.allow_networks[0]), settings.log_level) == ("127.0.0.0/8", "error")


def test_among_several_stacks_the_data_directory_or_the_url_picks(running, monkeypatch):
    running("a", 4001)
    second = running("b", 4002)
    with pytest.raises(SetupError, match="pass --data-dir"):
        find_key(None)
    assert find_key(second) == "key-b"
    monkeypatch.setenv("FANPOST_URL", "http://localhost:4001/")
    assert find_api(None) == Api("http://127.0.0.1:4001", "key-a")


def test_a_found_key_is_never_paired_with_another_url(running, monkeypatch):
    directory = running("a", 4001)
    monkeypatch.setenv("FANPOST_URL", "http://127.0.0.1:4002")
    with pytest.raises(SetupError, match="set FANPOST_API_KEY"):
        find_api(directory)


def test_a_found_broker_is_never_paired_with_another_database(running, monkeypatch):
    running("a", 4001)
    monkeypatch.setenv("FANPOST_DATABASE_URL", "postgresql://127.0.0.1/other")
    with pytest.raises(SetupError, match="Set FANPOST_AMQP_URL"):
        find_settings(None, "database_url", "amqp_url")


def test_a_killed_stack_is_not_found(running):
    running("a", 4001)
    running.end_all()
    with pytest.raises(SetupError, match="No stack is running"):
        find_api(None)
