"""Each test here uses several features at once, through the API or the command line."""

from contextlib import ExitStack, closing

import pytest

from tests.cli.terminal import Terminal
from tests.destinations.consumers import HttpConsumer, PullConsumer, QueueConsumer


@pytest.fixture(scope="session")
def their_broker_url(services):
    return services.new_virtual_host()


@pytest.fixture
def new_consumer(receiver, their_broker_url):
    """Takes "http", "amqp" or "pull"."""
    kinds = {
        "http": lambda: HttpConsumer(receiver),
        "amqp": lambda: QueueConsumer(their_broker_url),
        "pull": PullConsumer,
    }
    with ExitStack() as stack:
        yield lambda kind: stack.enter_context(closing(kinds[kind]()))


@pytest.fixture
def terminal_of(tmp_path):
    """Takes a client, and returns the command line with that client's server and key."""
    return lambda client: Terminal(tmp_path, FANPOST_URL=client.url, FANPOST_API_KEY=client.key)
