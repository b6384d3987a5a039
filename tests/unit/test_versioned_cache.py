import pytest

from shared.concurrency.versioned_cache import VersionedCache


def cache_of(stored):
    """Returns the cache, and a list that gains the ids of each load."""
    loads = []

    async def load(ids):
        loads.append(ids)
        return {id_: stored[id_] for id_ in ids if id_ in stored}

    return VersionedCache(load), loads


async def test_only_what_is_not_cached_is_loaded():
    cache, loads = cache_of({"a": (1, "A"), "b": (1, "B")})
    await cache.get({"a": 1})
    assert await cache.get({"a": 1, "b": 1}) == await cache.get({"a": 1, "b": 1}) == {"a": "A", "b": "B"}
    assert loads == [["a"], ["b"]]


@pytest.mark.parametrize("version", [6, 4], ids=["after an edit", "after a restore"])
async def test_any_other_version_is_loaded_again(version):
    cache, _ = cache_of(stored := {"a": (5, "cached")})
    await cache.get({"a": 5})
    stored["a"] = (version, "stored")
    assert await cache.get({"a": version}) == {"a": "stored"}


async def test_a_value_is_cached_under_its_own_version_and_not_the_one_asked_for():
    cache, loads = cache_of({"a": (2, "newer")})
    assert await cache.get({"a": 1}) == await cache.get({"a": 2}) == {"a": "newer"}
    assert loads == [["a"]]


async def test_what_has_been_deleted_is_left_out():
    cache, _ = cache_of(stored := {"a": (1, "A")})
    await cache.get({"a": 1})
    stored.clear()
    assert await cache.get({"a": 2}) == {}
