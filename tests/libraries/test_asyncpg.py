"""These tests fail if asyncpg changes how it finds nested arrays, which shared/store/queries.py relies on."""

import asyncpg
import pytest

import sql
from shared.store import queries


class Unwrapped:
    """Stands where an executor does, on a plain connection."""

    def __init__(self, connection):
        self.connection = connection

    async def fetch(self, text, arguments):
        return await self.connection.fetch(text, *arguments)


@pytest.fixture
def url(databases):
    return databases.empty()


async def test_asyncpg_takes_only_lists_and_tuples_for_arrays(url):
    connection = await asyncpg.connect(url)
    try:
        assert await connection.fetchval("select $1::int[]", ([1], [2])) == [[1], [2]]
        with pytest.raises(asyncpg.DataError, match="iterable container expected"):
            await connection.fetchval("select $1::int[]", {1})
    finally:
        await connection.close()


async def test_a_query_takes_other_collections_for_arrays_too(url):
    connection, query = await asyncpg.connect(url), sql.Query("echo", "select $1::int[]", ("ids",))
    try:
        for ids in ({1}, frozenset({1}), {1: 2}.keys(), {2: 1}.values(), range(1, 2)):
            assert await queries.value(Unwrapped(connection), query, ids=ids) == [1]
    finally:
        await connection.close()
