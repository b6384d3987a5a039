import pytest

from shared.store.database import Database
from tests.harness.background import run


@pytest.fixture
def database_url(databases):
    """A new copy of the migrated template."""
    yield (url := databases.migrated())
    databases.drop(url)


@pytest.fixture
def database(database_url):
    async def connect():
        return await Database.hot_pool(database_url, "test").__aenter__()

    yield (database := run(connect()))
    run(database.__aexit__())
