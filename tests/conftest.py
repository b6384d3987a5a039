import inspect
import os
import signal
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings

from fanpost.local.postgres import Postgres
from shared.ids import new_id
from tests.harness import tiers
from tests.harness.background import run
from tests.harness.clock import ManualClock
from tests.harness.gateway import QUICK, ROLES, Gateway
from tests.harness.receiver import Receiver
from tests.harness.services import Databases, Services

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


def pytest_configure(config):
    config.pluginmanager.register(tiers)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As after Ctrl-C, the fixtures then stop the services.
    # Otherwise each of the several hundred processes that the tests start would compile the source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_pyfunc_call(pyfuncitem):
    """Runs an async test on the harness's event loop."""
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}), timeout_s=60)
    return True


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture(scope="session")
def databases(tmp_path_factory):
    """PostgreSQL alone, for the store tier."""
    postgres = Postgres(tmp_path_factory.mktemp("store"))
    try:
        postgres.start()
        (databases := Databases(postgres)).skip_fsync()
        yield databases
    finally:
        postgres.kill()


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("services")) as services:
        yield services


@contextmanager
def running_gateway(services, roles=ROLES, timing=QUICK, **options):
    """A gateway without roles gets an empty database, as a new installation has."""
    (directory := services.directory / uuid.uuid4().hex).mkdir()
    urls = services.databases.migrated() if roles else services.databases.empty(), services.new_virtual_host()
    with Gateway(*urls, directory, roles, timing=timing, **options) as gateway:
        yield gateway
    services.drop(*urls)


@pytest.fixture(scope="session")
def shared_gateway(services):
    with running_gateway(services) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    """Shared between tests, each of which makes pipelines of its own. No role may log an error."""
    before, first_id = len(shared_gateway.errors()), new_id()
    yield shared_gateway
    shared_gateway.delete_busy_pipelines(first_id)
    assert shared_gateway.errors()[before:] == []


@pytest.fixture
def new_gateway(services):
    """Starts a gateway with a database and a virtual host of its own. Takes the arguments of Gateway."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(running_gateway(services, **options))


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()
