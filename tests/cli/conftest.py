import uuid
from contextlib import closing

import pytest

from tests.cli.terminal import Terminal


@pytest.fixture
def fanpost(gateway, tmp_path):
    with closing(Terminal(tmp_path, FANPOST_URL=gateway.url, FANPOST_API_KEY=gateway.key)) as terminal:
        yield terminal


@pytest.fixture
def name():
    return f"orders-{uuid.uuid4().hex}"
