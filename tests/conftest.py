import uuid
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings

from tests.harness.gateway import Gateway
from tests.harness.receiver import Receiver
from tests.harness.services import Services

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("services")) as services:
        yield services


@contextmanager
def running_gateway(services, **options):
    (directory := services.directory / uuid.uuid4().hex).mkdir()
    urls = services.new_database(), services.new_virtual_host()
    with Gateway(*urls, directory, **options) as gateway:
        yield gateway
    services.drop(*urls)


@pytest.fixture(scope="session")
def shared_gateway(services):
    with running_gateway(services) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    """Shared between tests, each of which makes pipelines of its own. No role may log an error."""
    before = len(shared_gateway.errors())
    yield shared_gateway
    assert shared_gateway.errors()[before:] == []


@pytest.fixture
def new_gateway(services):
    """Starts a gateway with a database and a virtual host of its own. Takes `roles`, `environment` and settings."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(running_gateway(services, **options))


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()
